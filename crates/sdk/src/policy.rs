//! What all stages share: the [`Policy`] trait, and the builder methods of [`Interest`].

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{AgentParts, Field, Interest, Job, Pair, Tenancy, Volume};

/// The trait that every policy implements, whichever stages it serves.
///
/// The implementing type is deserialized from the policy's settings. If that fails, the operator's
/// settings are refused with the error.
pub trait Policy: DeserializeOwned + 'static {
    /// The keys that the policy reads from a job's `[policy]` table, as listed under `job_keys` in
    /// its manifest. A job whose keys fail to deserialize is refused at submission.
    type Options: DeserializeOwned;

    /// Declares the inputs that the policy's answers about `job` depend on. The host shows the
    /// policy nothing else. `job` is `None` for the calls that are not about a single job.
    ///
    /// The default, [`Interest::WHOLE_AGENT`], is safe but slow, since the host must then ask about
    /// every agent. A policy that asks only for the attribute `rack` is asked once for each rack.
    fn interest(&self, job: Option<&Job<Self::Options>>) -> Interest {
        let _ = job;
        Interest::WHOLE_AGENT
    }

    /// Checks the settings against one another, after they are deserialized. An error refuses them.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// Checks that the policy can serve a job, after its options are deserialized. An error refuses
    /// the job's submission.
    fn admit(&self, job: &Job<Self::Options>) -> Result<(), String> {
        let _ = job;
        Ok(())
    }

    /// Takes the text of the policy's data file, which [`parse_data`](crate::parse_data) reads. This is
    /// called at most once, when an interest asks for [`data`](Interest::data), and not at all if
    /// there is no data file. An error refuses the data, and the old data stays in force.
    fn set_data(&mut self, json: &str) -> Result<(), String> {
        let _ = json;
        Ok(())
    }
}

/// The [`Policy::Options`] of a policy that reads no job keys. It also serves as empty settings.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct NoOptions {}

impl Interest {
    /// Asks for nothing, so that one answer serves every agent. Add to it with the builder methods,
    /// as in `Interest::NOTHING.attributes(["rack"]).scores()`.
    pub const NOTHING: Self = Self {
        parts: AgentParts::empty(),
        attributes: Some(Vec::new()),
        resources: Vec::new(),
        placements: false,
        scores: false,
        tenancy: None,
        extensions: Vec::new(),
    };

    /// Asks for every field and attribute of the agent, but for neither its free resources nor the
    /// job's placements.
    pub const WHOLE_AGENT: Self = Self {
        parts: AgentParts::all(),
        attributes: None,
        resources: Vec::new(),
        placements: false,
        scores: false,
        tenancy: None,
        extensions: Vec::new(),
    };

    /// Also asks for the attributes with these names.
    pub fn attributes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Some(attributes) = &mut self.attributes {
            attributes.extend(names.into_iter().map(Into::into));
        }
        self
    }

    /// Also asks for these parts of the agent.
    pub fn parts(self, parts: AgentParts) -> Self {
        Self { parts: self.parts | parts, ..self }
    }

    /// Also asks for the free amounts of the scalar resources with these names.
    pub fn resources(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.resources.extend(names.into_iter().map(Into::into));
        self
    }

    /// Also asks for the list of the job's placements. A [count](Self::count) is much faster.
    pub fn placements(self) -> Self {
        Self { placements: true, ..self }
    }

    /// Makes the policy's scores count when the host ranks agents.
    pub fn scores(self) -> Self {
        Self { scores: true, ..self }
    }

    /// Makes each of the job's instances run only on a [holding](crate::Holding) of its own. The
    /// holding includes `volume`, if one is given.
    pub fn tenancy(self, volume: Option<Volume>) -> Self {
        Self { tenancy: Some(Tenancy { volume }), ..self }
    }

    /// Also asks for the part or attribute of the agent that `field` reads.
    pub fn field(self, field: &Field) -> Self {
        match field {
            Field::Hostname => self.parts(AgentParts::HOSTNAME),
            Field::Region => self.parts(AgentParts::REGION),
            Field::Zone => self.parts(AgentParts::ZONE),
            Field::Attribute(name) => self.attributes([name]),
        }
    }

    /// Also asks [since when](Job::waiting_since) the job has waited.
    pub fn waiting(self) -> Self {
        self.extension("waiting", "")
    }

    /// Also asks for one of the manifest's `job_fields`, such as `labels`. Only a policy whose manifest
    /// sets `job_fields_on_request` needs to.
    pub fn job_field(self, name: &str) -> Self {
        self.extension(&format!("job.{name}"), "")
    }

    /// Also asks for the time in the decline and reservation stages. The host then calls
    /// [`refuse_at`](crate::Decline::refuse_at) and [`reserve_at`](crate::Reservation::reserve_at).
    pub fn time(self) -> Self {
        self.extension("time", "")
    }

    /// Also asks for the policy's [data file](Policy::set_data).
    pub fn data(self) -> Self {
        self.extension("data", "")
    }

    /// Sets one of the interest's `extensions`.
    pub(crate) fn extension(mut self, key: &str, value: &str) -> Self {
        self.extensions.retain(|pair| pair.key != key);
        self.extensions.push(Pair { key: key.to_owned(), value: value.to_owned() });
        self
    }
}

//! What all stages share: the [`Policy`] trait, the [`Job`] that a policy is asked about, and the
//! builder methods of [`Interest`].

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{AgentParts, Demand, Field, Interest, Tenancy, Volume, Want};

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
}

/// The [`Policy::Options`] of a policy that reads no job keys. It also serves as empty settings.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct NoOptions {}

/// A job, or a framework behind the gateway.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job<Options> {
    /// `job`, `spark-coarse`, `spark-fine`, `spark-driver` or `framework`. More may be added.
    pub kind: String,
    /// The keys of the job's `[policy]` table that this policy reads.
    pub options: Options,
    /// The job's name. Set only if the manifest's `job_fields` has `name`.
    pub name: Option<String>,
    /// What the job asks for. Set only if the manifest's `job_fields` has `demand`.
    pub demand: Option<Demand>,
}

impl<Options> Job<Options> {
    /// Creates a job of the kind `job`, with no name and no demand, for tests.
    pub fn new(options: Options) -> Self {
        Self { kind: "job".to_owned(), options, name: None, demand: None }
    }

    /// The least that one task needs of a scalar resource, in thousandths. Returns 0 for a
    /// framework, and for any job unless the manifest's `job_fields` has `demand`.
    pub fn least(&self, resource: &str) -> u64 {
        let Some(Demand::Tasks(tasks)) = &self.demand else { return 0 };
        let needs = tasks.needs.iter().filter(|need| need.name == resource);
        let amounts = needs.map(|need| match need.want {
            Want::Scalar(span) => span.least,
            _ => 0,
        });
        amounts.sum()
    }
}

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

    /// Also asks for the job's placements.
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
}

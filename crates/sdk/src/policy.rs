use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{AgentParts, Demand, Field, Interest, Tenancy, Volume, Want};

/// What every policy implements. The type itself is deserialized from the policy's settings, so
/// whatever its `Deserialize` refuses is refused when the operator sets it.
pub trait Policy: DeserializeOwned + 'static {
    /// The keys that it reads from a job's `[policy]` table, as listed under `job_keys` in its
    /// manifest. Whatever this type's `Deserialize` refuses is refused at submission.
    type Options: DeserializeOwned;

    /// What its answers about `job` depend on, or with `None`, its answers that are not about one
    /// job. It is shown nothing else. The default is the whole agent, which is safe but means a
    /// question for every agent, where asking for `rack` alone means one for every rack.
    fn interest(&self, job: Option<&Job<Self::Options>>) -> Interest {
        let _ = job;
        Interest::WHOLE_AGENT
    }

    /// Refuses settings that are well-formed one by one, but not together.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    /// Refuses a job that is well-formed but that this policy cannot serve.
    fn admit(&self, job: &Job<Self::Options>) -> Result<(), String> {
        let _ = job;
        Ok(())
    }
}

/// No settings, or no job keys.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct NoOptions {}

/// A job, or a framework behind the gateway.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job<Options> {
    /// `job`, `spark-coarse`, `spark-fine`, `spark-driver` or `framework`. More may be added.
    pub kind: String,
    /// This policy's keys from its `[policy]` table.
    pub options: Options,
    /// Its name, if the manifest's `job_fields` has `name`.
    pub name: Option<String>,
    /// What it asks for, if the manifest's `job_fields` has `demand`.
    pub demand: Option<Demand>,
}

impl<Options> Job<Options> {
    /// An ordinary job, for tests.
    pub fn new(options: Options) -> Self {
        Self { kind: "job".to_owned(), options, name: None, demand: None }
    }

    /// The least that a task needs of a scalar resource, in thousandths. It is 0 unless the
    /// manifest's `job_fields` has `demand`.
    pub fn least(&self, resource: &str) -> u64 {
        let Some(Demand::Tasks(tasks)) = &self.demand else { return 0 };
        let wants = tasks.needs.iter().filter(|need| need.name == resource);
        wants.map(|need| if let Want::Scalar(span) = need.want { span.least } else { 0 }).sum()
    }
}

impl Interest {
    /// Nothing: one answer serves every agent.
    pub const NOTHING: Self = Self {
        parts: AgentParts::empty(),
        attributes: Some(Vec::new()),
        resources: Vec::new(),
        placements: false,
        scores: false,
        tenancy: None,
        extensions: Vec::new(),
    };

    /// Everything about the agent, but neither its free resources nor the job's placements.
    pub const WHOLE_AGENT: Self = Self {
        parts: AgentParts::all(),
        attributes: None,
        resources: Vec::new(),
        placements: false,
        scores: false,
        tenancy: None,
        extensions: Vec::new(),
    };

    /// Also the attributes with these names.
    pub fn attributes(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        if let Some(attributes) = &mut self.attributes {
            attributes.extend(names.into_iter().map(Into::into));
        }
        self
    }

    /// Also these parts of the agent.
    pub fn parts(self, parts: AgentParts) -> Self {
        Self { parts: self.parts | parts, ..self }
    }

    /// Also the free amounts of the scalar resources with these names.
    pub fn resources(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.resources.extend(names.into_iter().map(Into::into));
        self
    }

    /// Also the job's placements.
    pub fn placements(self) -> Self {
        Self { placements: true, ..self }
    }

    /// And the policy's scores are to count.
    pub fn scores(self) -> Self {
        Self { scores: true, ..self }
    }

    /// And each of the job's instances runs only on a holding of its own, perhaps with a volume.
    pub fn tenancy(self, volume: Option<Volume>) -> Self {
        Self { tenancy: Some(Tenancy { volume }), ..self }
    }

    /// Also this field of the agent.
    pub fn field(self, field: &Field) -> Self {
        match field {
            Field::Hostname => self.parts(AgentParts::HOSTNAME),
            Field::Region => self.parts(AgentParts::REGION),
            Field::Zone => self.parts(AgentParts::ZONE),
            Field::Attribute(name) => self.attributes([name]),
        }
    }
}

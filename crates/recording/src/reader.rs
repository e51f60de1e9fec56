//! Reading the rounds in one segment of a recording.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use haggle_formats::policy::ComponentRef;
use haggle_formats::recording::{Line, RecordedPolicy};
use haggle_model::policy::{Component, ConfiguredPolicy, DataFiles, Policies, PolicyData, Stage};
use haggle_model::{ClusterState, Queues};
use haggle_sandbox::Sandbox;
use haggle_util::secrets;

use crate::round::Round;
use crate::segment::SegmentLines;

/// Reads the rounds in one segment, and loads the policies that decided them.
pub struct Reader<'a> {
    /// How many rounds the recorder missed, in the part of the segment that has been read.
    pub missed: u64,
    lines: SegmentLines,
    sandbox: &'a Sandbox,
    /// The components that have been read, by digest.
    components: HashMap<String, Arc<dyn Component>>,
    /// The data files and large settings that have been read, by digest.
    documents: HashMap<String, PolicyData>,
    /// The cluster as the lines so far describe it.
    cluster: ClusterState,
    /// The queues of the next `Policies` line.
    queues: Arc<Queues>,
    /// The sets of policies that have been read, in the segment's order.
    policies: Vec<Arc<Policies>>,
}

impl<'a> Reader<'a> {
    /// Opens the segment at `path`, compressed or not. Its components are loaded into `sandbox`.
    pub fn open(path: &Path, sandbox: &'a Sandbox) -> Result<Self> {
        Ok(Self {
            missed: 0,
            lines: SegmentLines::open(path)?,
            sandbox,
            components: HashMap::new(),
            documents: HashMap::new(),
            cluster: ClusterState::default(),
            queues: Arc::default(),
            policies: Vec::new(),
        })
    }

    /// The next round, or `None` at the end of the segment.
    pub fn next_round(&mut self) -> Result<Option<Round>> {
        while let Some(bytes) = self.lines.read()? {
            let line = self.lines.decode(&bytes)?;
            let round = self.handle_line(line).with_context(|| self.lines.describe_damage())?;
            if round.is_some() {
                return Ok(round);
            }
        }
        Ok(None)
    }

    /// Whether the segment has turned out to end without having been closed, as it does after a
    /// crash or while it is being written.
    pub fn is_cut_short(&self) -> bool {
        self.lines.is_cut_short
    }

    /// Gives the round if `line` is one. Any other line is noted, for the rounds that follow it.
    fn handle_line(&mut self, line: Line) -> Result<Option<Round>> {
        match line {
            Line::HaggleRecording(_) => bail!("it is a second header"),
            Line::History { .. } => {}
            Line::Gap(rounds) => self.missed = self.missed.saturating_add(rounds),
            Line::Component { base64 } => {
                let component = self.sandbox.load(&BASE64_STANDARD.decode(base64)?)?;
                self.components.insert(component.digest().to_owned(), component);
            }
            Line::Document(text) => {
                let document = PolicyData::new(&text);
                self.documents.insert(document.digest().to_owned(), document);
            }
            Line::Totals(totals) => self.cluster.totals = Arc::new(totals.into()),
            Line::Running(changes) => {
                for entry in changes {
                    self.cluster.running.set(entry.into());
                }
            }
            Line::Queues(queues) => self.queues = Arc::new(queues.into()),
            Line::Policies(stages) => {
                let policies = self.restore_policies(stages)?.with_queues(self.queues.clone());
                self.policies.push(Arc::new(policies));
            }
            Line::Round { policies: position, input, outcomes, faults } => {
                let policies = self.policies.get(position).context("its policies are missing")?;
                return Ok(Some(Round {
                    input: input.restore(self.cluster.clone(), haggle_input::job::draft_of),
                    policies: policies.clone(),
                    outcomes: outcomes.into_iter().map(Into::into).collect(),
                    faults,
                }));
            }
        }
        Ok(None)
    }

    fn restore_policies(&self, recorded: BTreeMap<Stage, Vec<RecordedPolicy>>) -> Result<Policies> {
        let mut stages = BTreeMap::new();
        let mut data = DataFiles::new();
        for (stage, recorded_chain) in recorded {
            let mut chain = Vec::new();
            for recorded in recorded_chain {
                let own_data = recorded
                    .data_digest
                    .as_deref()
                    .map(|digest| self.document(digest))
                    .transpose()?;
                let policy = self.restore_policy(recorded)?;
                data.extend(own_data.map(|own| (policy.name.clone(), own.clone())));
                chain.push(Arc::new(policy));
            }
            stages.insert(stage, chain);
        }
        Ok(Policies::new(stages)?.with_data(data))
    }

    /// Joins a recorded policy with its component and its large settings, which must have come earlier in
    /// the segment.
    fn restore_policy(&self, recorded: RecordedPolicy) -> Result<ConfiguredPolicy> {
        let mut stored = recorded.policy;
        let ComponentRef::Digest(digest) = &stored.code else { bail!("a component has no digest") };
        let component = self.components.get(digest).context("a component is missing")?.clone();
        if let Some(digest) = &recorded.settings_digest {
            stored.settings = serde_json::from_str(self.document(digest)?.json())?;
        }
        // The first release recorded a URL with its query, which may hold a token.
        stored.name = secrets::shown_name(&stored.name).into();
        Ok(stored.with_component(component))
    }

    fn document(&self, digest: &str) -> Result<&PolicyData> {
        self.documents.get(digest).context("a policy's data or settings are missing")
    }
}

//! Writing a recording, and rotating its segments so that it stays under a size limit.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use haggle_formats::migrate::CURRENT;
use haggle_formats::policy::StoredPolicy;
use haggle_formats::recording::{HistoryEntry, Line, RecordedPolicy};
use haggle_mesos::proto::Offer;
use haggle_model::policy::{ConfiguredPolicy, Policies, PolicyData, Stage};
use haggle_model::{ClusterState, Queues, Timestamp};

use crate::history::History;
use crate::round::Round;
use crate::segment::{MAX_OLDER_SEGMENTS, SegmentLines, is_blank, segment_path, segments};

/// How many full segments fit in a recording's size limit.
const SEGMENTS_PER_LIMIT: u64 = 8;
/// How many sets of policies a segment remembers having written. An older set is written again if a
/// round uses it.
const REMEMBERED_POLICIES: usize = 64;

/// Writes a recording, and deletes its oldest segments to keep it under a size limit.
pub struct Writer {
    /// The path of the newest segment.
    path: PathBuf,
    /// The most bytes that all the segments may have together.
    limit: u64,
    /// The segment that is being written. If there is none, the next write starts one.
    segment: Option<SegmentWriter>,
    /// The latest list of agents and its time, which each new segment repeats.
    agents: Option<(Timestamp, Arc<[Offer]>)>,
    /// Whether a segment has been started since [`Self::take_checkpoint_request`] was last called.
    has_new_segment: bool,
}

impl Writer {
    /// Starts a new segment at `path`, in a recording of at most `limit` bytes. If a recording is
    /// there already, its segments become the older ones. Any other file there is an error.
    pub fn create(path: PathBuf, limit: u64) -> Result<Self> {
        if path.exists() && !is_blank(&path) {
            SegmentLines::open(&path).context("it is there already, and is not a recording")?;
        }
        let mut writer = Self { path, limit, segment: None, agents: None, has_new_segment: false };
        writer.segment = Some(writer.start_segment()?);
        writer.flush()?;
        Ok(writer)
    }

    /// Adds `round`. `missed` is how many rounds before it have gone unrecorded since the last
    /// write.
    pub fn write(&mut self, round: Round, missed: u64) -> io::Result<()> {
        self.append(|segment| segment.write_round(round, missed))
    }

    /// Adds a step of the history. A list of agents that is the same as the last is left out.
    pub fn write_history(&mut self, time: Timestamp, history: History) -> io::Result<()> {
        let History::Agents(agents) = &history else {
            return self.append(|segment| segment.write_history(time, history));
        };
        if self.agents.as_ref().is_some_and(|(_, last)| last == agents) {
            return Ok(());
        }
        let agents = agents.clone();
        let result = self.append(|segment| segment.write_history(time, history));
        self.agents = Some((time, agents));
        result
    }

    /// Whether a new segment needs a [checkpoint](History::Checkpoint). This is true once for each segment
    /// but the first, which needs one too.
    pub fn take_checkpoint_request(&mut self) -> bool {
        mem::take(&mut self.has_new_segment)
    }

    /// Hands what has been written to the operating system.
    pub fn flush(&mut self) -> io::Result<()> {
        if let Some(segment) = &mut self.segment {
            // If the last write left the compressor with output, the first flush only drains that.
            segment.file.flush()?;
            segment.file.flush()?;
        }
        Ok(())
    }

    /// Calls `write` on the open segment, or on a new one.
    fn append(
        &mut self,
        write: impl FnOnce(&mut SegmentWriter) -> io::Result<()>,
    ) -> io::Result<()> {
        // The segment is closed when it is dropped: after an error, or once it is full.
        let mut segment = match self.segment.take() {
            Some(segment) => segment,
            None => {
                self.has_new_segment = true;
                self.start_segment()?
            }
        };
        write(&mut segment)?;
        if segment.size()? < self.full_segment_size() + segment.repeated_size {
            self.segment = Some(segment);
        }
        Ok(())
    }

    /// The size at which a segment is closed.
    fn full_segment_size(&self) -> u64 {
        self.limit / SEGMENTS_PER_LIMIT
    }

    fn start_segment(&self) -> io::Result<SegmentWriter> {
        if !is_blank(&self.path) {
            self.rotate()?;
        }
        let mut segment = SegmentWriter::create(&self.path)?;
        if let Some((time, agents)) = &self.agents {
            segment.write_history(*time, History::Agents(agents.clone()))?;
            segment.repeated_size = segment.size()?;
        }
        Ok(segment)
    }

    /// Renames each segment to the next older name. The oldest are deleted instead, until there is
    /// room for a new segment as large as the largest, and at least twice the size of a full one.
    fn rotate(&self) -> io::Result<()> {
        let mut existing = Vec::new();
        let mut total = 0;
        let mut room = self.full_segment_size() * 2;
        for path in segments(&self.path) {
            let size = fs::metadata(&path)?.len();
            total += size;
            room = room.max(size);
            existing.push((path, size));
        }
        for (age, (path, size)) in existing.into_iter().enumerate().rev() {
            if total + room > self.limit || age >= MAX_OLDER_SEGMENTS {
                total -= size;
                fs::remove_file(path)?;
            } else {
                fs::rename(path, segment_path(&self.path, age + 1))?;
            }
        }
        Ok(())
    }
}

/// Writes one segment, and remembers the components and policies that are in it already.
struct SegmentWriter {
    file: GzEncoder<File>,
    /// The digests of the components and the documents that have been written.
    written: HashSet<String>,
    /// How many compressed bytes go to what each segment repeats: the documents before the first round, the
    /// agents and the first checkpoint. They do not count towards the segment's size, or else they could
    /// fill each segment before it had anything new.
    repeated_size: u64,
    has_checkpoint: bool,
    /// The cluster as the lines so far describe it.
    cluster: ClusterState,
    /// The queues that were written last.
    queues: Arc<Queues>,
    /// The sets of policies that were written last, the oldest first.
    recent_policies: VecDeque<WrittenPolicies>,
    /// How many sets of policies have been written.
    policies_count: usize,
}

/// A set of policies that is in the segment.
struct WrittenPolicies {
    policies: Arc<Policies>,
    /// The set's position among the segment's `Policies` lines, by which rounds refer to it.
    position: usize,
}

impl SegmentWriter {
    /// Creates the file, which only its owner can read, and writes the header.
    fn create(path: &Path) -> io::Result<Self> {
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        let mut segment = Self {
            file: GzEncoder::new(file, Compression::fast()),
            written: HashSet::new(),
            repeated_size: 0,
            has_checkpoint: false,
            cluster: ClusterState::default(),
            queues: Arc::default(),
            recent_policies: VecDeque::new(),
            policies_count: 0,
        };
        segment.write_line(&Line::HaggleRecording(CURRENT))?;
        Ok(segment)
    }

    /// How many compressed bytes have reached the file.
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.get_ref().metadata()?.len())
    }

    fn write_round(&mut self, round: Round, missed: u64) -> io::Result<()> {
        if missed > 0 {
            self.write_line(&Line::Gap(missed))?;
        }
        let written =
            self.recent_policies.iter().find(|written| written.policies == round.policies);
        let position = match written {
            Some(written) => written.position,
            None => self.write_policies(round.policies)?,
        };
        self.write_cluster(&round.input.cluster)?;
        self.write_line(&Line::Round {
            policies: position,
            input: Box::new(round.input.masked().into()),
            outcomes: round.outcomes.into_iter().map(Into::into).collect(),
            faults: round.faults,
        })
    }

    fn write_history(&mut self, time: Timestamp, history: History) -> io::Result<()> {
        match history {
            History::Activity(activity) => {
                for activity in activity {
                    let entry = HistoryEntry::Activity(activity.into());
                    self.write_line(&Line::History { time, entry })?;
                }
            }
            History::Checkpoint(checkpoint, activity) => {
                let size_before = self.size()?;
                self.write_line(&Line::History {
                    time,
                    entry: HistoryEntry::Checkpoint(checkpoint),
                })?;
                self.write_history(time, History::Activity(activity))?;
                if !mem::replace(&mut self.has_checkpoint, true) {
                    self.repeated_size += self.size()? - size_before;
                }
            }
            History::Agents(agents) => {
                let entry = HistoryEntry::Agents(agents.to_vec());
                self.write_line(&Line::History { time, entry })?;
            }
        }
        Ok(())
    }

    /// Writes a set of policies, after any of its components that are new. Returns its position.
    fn write_policies(&mut self, policies: Arc<Policies>) -> io::Result<usize> {
        for component in policies.iter().map(|policy| &policy.component) {
            if self.written.insert(component.digest().to_owned()) {
                let base64 = BASE64_STANDARD.encode(component.bytes());
                self.write_line(&Line::Component { base64 })?;
            }
        }
        let mut stages = BTreeMap::new();
        for stage in Stage::all() {
            let mut chain = Vec::new();
            for policy in policies.stage(stage) {
                chain.push(self.record_policy(policy, policies.data().get(&policy.name))?);
            }
            stages.insert(stage, chain);
        }
        if self.queues != *policies.queues() {
            self.queues = policies.queues().clone();
            self.write_line(&Line::Queues((&*self.queues).into()))?;
        }
        self.write_line(&Line::Policies(stages))?;

        let position = self.policies_count;
        self.policies_count += 1;
        // Remembering a set with earlier data would keep that data in memory.
        self.recent_policies.retain(|written| written.policies.data() == policies.data());
        if self.recent_policies.len() == REMEMBERED_POLICIES {
            self.recent_policies.pop_front();
        }
        self.recent_policies.push_back(WrittenPolicies { policies, position });
        Ok(position)
    }

    /// Writes the policy's data and large settings if they are new, and returns the policy with their
    /// digests in their place.
    fn record_policy(
        &mut self,
        policy: &ConfiguredPolicy,
        data: Option<&PolicyData>,
    ) -> io::Result<RecordedPolicy> {
        let mut recorded = RecordedPolicy {
            policy: StoredPolicy::for_recording(policy),
            settings_digest: None,
            data_digest: None,
        };
        if let Some(settings) = policy.large_settings() {
            recorded.settings_digest = Some(self.write_document(&settings)?);
            recorded.policy.settings.clear();
        }
        if let Some(data) = data {
            recorded.data_digest = Some(self.write_document(data)?);
        }
        Ok(recorded)
    }

    /// Writes `document` unless the segment has it already, and returns its digest.
    fn write_document(&mut self, document: &PolicyData) -> io::Result<String> {
        if self.written.insert(document.digest().to_owned()) {
            let size_before = self.size()?;
            self.write_line(&Line::Document(document.json().to_owned()))?;
            if self.policies_count == 0 {
                self.repeated_size += self.size()? - size_before;
            }
        }
        Ok(document.digest().to_owned())
    }

    /// Writes how `cluster` differs from what the segment has said of it so far.
    fn write_cluster(&mut self, cluster: &ClusterState) -> io::Result<()> {
        if cluster.totals != self.cluster.totals {
            self.write_line(&Line::Totals((&*cluster.totals).into()))?;
        }
        let changes = cluster.running.changes_since(&self.cluster.running);
        if !changes.is_empty() {
            self.write_line(&Line::Running(changes.into_iter().map(Into::into).collect()))?;
        }
        self.cluster = cluster.clone();
        Ok(())
    }

    fn write_line(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        self.file.write_all(&bytes)
    }
}

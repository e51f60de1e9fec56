//! Recordings of rounds: JSON lines in gzip, flushed often so that a crash costs only the tail.
//!
//! A recording is a series of segments: `FILE` is the newest, then `FILE.1` and so on. Each starts
//! with a header and has every component and policy that its rounds name, before the first that
//! does. A round holds all the state that it depends on, so any segment can be replayed alone.

mod comparison;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use haggle_engine::{Outcome, RoundInput};
use haggle_formats::migrate::{CURRENT, Migration};
use haggle_formats::policy::{ComponentRef, StoredPolicy};
use haggle_formats::recording::Line;
use haggle_model::policy::{Component, ConfiguredPolicy, Policies, Stage};
use haggle_sandbox::Sandbox;
use haggle_util::secrets;

pub use self::comparison::compare;

/// A segment is closed at this share of the limit.
const SEGMENTS: u64 = 8;
const MAX_LINE: u64 = 512 << 20;

/// A round as the daemon decided it.
#[derive(Clone, Debug)]
pub struct Round {
    /// What it was about.
    pub input: RoundInput,
    /// Who decided.
    pub policies: Arc<Policies>,
    /// What was decided.
    pub outcomes: Vec<Outcome>,
    /// The policies' faults. Fuel use depends on an instance's past, so these may not recur.
    pub faults: Vec<String>,
}

/// Whether a crash or a full disk has ended this segment before its header.
pub fn is_blank(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let (mut file, mut header) = (BufReader::new(file), Vec::new());
    if file.fill_buf().is_ok_and(|start| start.iter().zip([0x1f, 0x8b]).any(|(a, b)| *a != b)) {
        return false;
    }
    let result = BufReader::new(GzDecoder::new(file)).take(100).read_until(b'\n', &mut header);
    result.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

/// Writes a recording that stays under a limit, by dropping its oldest segments.
pub struct Writer {
    path: PathBuf,
    limit: u64,
    segment: Option<Segment>,
}

struct Segment {
    file: GzEncoder<File>,
    components: HashSet<String>,
    /// Those written lately, each with its position, and how many there have been.
    policies: Vec<(Arc<Policies>, usize)>,
    count: usize,
}

impl Writer {
    /// Starts a new segment at `path`. A recording that is there becomes the older ones.
    pub fn create(path: PathBuf, limit: u64) -> Result<Self> {
        if path.exists() && !is_blank(&path) {
            Reader::lines(&path).context("it is there already, and is not a recording")?;
        }
        let mut writer = Self { path, limit, segment: None };
        writer.segment()?;
        writer.flush()?;
        Ok(writer)
    }

    /// Adds `round`, after noting that so many before it were `missed`.
    pub fn write(&mut self, round: Round, missed: u64) -> io::Result<()> {
        let result = self.segment().and_then(|segment| segment.write(round, missed));
        if !result.as_ref().is_ok_and(|size| *size < self.limit / SEGMENTS) {
            self.segment = None;
        }
        result.map(drop)
    }

    /// Hands what has been written to the operating system.
    pub fn flush(&mut self) -> io::Result<()> {
        // If the last write left the compressor with output, the first flush only drains that.
        self.segment.iter_mut().try_for_each(|it| it.file.flush().and_then(|()| it.file.flush()))
    }

    fn segment(&mut self) -> io::Result<&mut Segment> {
        let segment = match self.segment.take() {
            Some(segment) => segment,
            None => {
                if !is_blank(&self.path) {
                    self.rotate()?;
                }
                let file = File::options()
                    .write(true)
                    .create(true)
                    .truncate(true)
                    .mode(0o600)
                    .open(&self.path)?;
                let file = GzEncoder::new(file, Compression::fast());
                let mut segment =
                    Segment { file, components: HashSet::new(), policies: Vec::new(), count: 0 };
                segment.line(&Line::HaggleRecording(CURRENT))?;
                segment
            }
        };
        Ok(self.segment.insert(segment))
    }

    /// Leaves room for one more segment as large as the largest.
    fn rotate(&self) -> io::Result<()> {
        let old = segments(&self.path);
        let sizes =
            old.iter().map(|path| Ok(fs::metadata(path)?.len())).collect::<io::Result<Vec<_>>>()?;
        let mut total = sizes.iter().sum::<u64>()
            + sizes.iter().fold(self.limit / SEGMENTS * 2, |most, it| most.max(*it));
        for (age, (path, size)) in old.iter().zip(sizes).enumerate().rev() {
            if total > self.limit || age >= 100 {
                total -= size;
                fs::remove_file(path)?;
            } else {
                fs::rename(path, older(&self.path, age + 1))?;
            }
        }
        Ok(())
    }
}

impl Segment {
    /// Gives the segment's size so far.
    fn write(
        &mut self,
        Round { input, policies, outcomes, faults }: Round,
        missed: u64,
    ) -> io::Result<u64> {
        if missed > 0 {
            self.line(&Line::Gap(missed))?;
        }
        let known = self.policies.iter().find(|it| it.0 == policies).map(|it| it.1);
        let policies = known.map_or_else(|| self.introduce(policies), Ok)?;
        let input = Box::new(input.masked().into());
        let outcomes = outcomes.into_iter().map(Into::into).collect();
        self.line(&Line::Round { policies, input, outcomes, faults })?;
        Ok(self.file.get_ref().metadata()?.len())
    }

    fn introduce(&mut self, policies: Arc<Policies>) -> io::Result<usize> {
        for component in policies.iter().map(|policy| &policy.component) {
            if self.components.insert(component.digest().to_owned()) {
                self.line(&Line::Component { base64: BASE64_STANDARD.encode(component.bytes()) })?;
            }
        }
        let spec = |policy: &Arc<ConfiguredPolicy>| StoredPolicy::for_recording(policy);
        self.line(&Line::Policies(
            Stage::all().map(|it| (it, policies.stage(it).iter().map(spec).collect())).collect(),
        ))?;
        self.policies.drain(..self.policies.len().saturating_sub(63));
        self.policies.push((policies, self.count));
        self.count += 1;
        Ok(self.count - 1)
    }

    fn line(&mut self, line: &Line) -> io::Result<()> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        self.file.write_all(&bytes)
    }
}

/// The segments of the recording at `path`, the newest first. A crash in the middle of rotating
/// them can leave out one number.
pub fn segments(path: &Path) -> Vec<PathBuf> {
    (0..=101).map(|age| older(path, age)).filter(|path| path.is_file()).collect()
}

fn older(path: &Path, age: usize) -> PathBuf {
    if age == 0 { path.to_owned() } else { path.with_added_extension(age.to_string()) }
}

/// Reads one segment.
pub struct Reader<'a> {
    lines: Box<dyn BufRead>,
    number: usize,
    migration: Migration,
    sandbox: &'a Sandbox,
    components: HashMap<String, Arc<dyn Component>>,
    policies: Vec<Arc<Policies>>,
    /// How many rounds the recorder missed so far.
    pub missed: u64,
    /// Whether it ends without having been closed, as it does after a crash or while it is written.
    pub cut_short: bool,
}

impl<'a> Reader<'a> {
    /// Opens a segment, compressed or not.
    pub fn open(path: &Path, sandbox: &'a Sandbox) -> Result<Self> {
        let (migration, lines) = Self::lines(path)?;
        Ok(Self {
            lines,
            number: 1,
            migration,
            sandbox,
            components: HashMap::new(),
            policies: Vec::new(),
            missed: 0,
            cut_short: false,
        })
    }

    /// The next round, unless the segment ends.
    pub fn next_round(&mut self) -> Result<Option<Round>> {
        loop {
            let mut bytes = Vec::new();
            self.number += 1;
            match self.lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes) {
                Ok(0) => return Ok(None),
                Ok(_) if bytes.ends_with(b"\n") => {}
                Ok(size) if size as u64 == MAX_LINE => {
                    bail!("line {} is over the limit of 512 MiB", self.number)
                }
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                    bail!("line {} is damaged: {error}", self.number)
                }
                _ => {
                    self.cut_short = true;
                    return Ok(None);
                }
            }
            let round = self.decode(&bytes).and_then(|line| self.take(line));
            if let Some(round) =
                round.with_context(|| format!("line {} is damaged", self.number))?
            {
                return Ok(Some(round));
            }
        }
    }

    fn decode(&self, bytes: &[u8]) -> Result<Line> {
        if !self.migration.is_needed() {
            return Ok(serde_json::from_slice(bytes)?);
        }
        let mut line = serde_json::from_slice(bytes)?;
        self.migration.apply_to_line(&mut line)?;
        Ok(serde_json::from_value(line)?)
    }

    /// Reads the header. Gives the migration that the segment needs, and its other lines.
    fn lines(path: &Path) -> Result<(Migration, Box<dyn BufRead>)> {
        let mut file = BufReader::new(File::open(path)?);
        let mut lines: Box<dyn BufRead> = match file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            true => Box::new(BufReader::new(GzDecoder::new(file))),
            false => Box::new(file),
        };
        let mut header = Vec::new();
        _ = lines.by_ref().take(100).read_until(b'\n', &mut header);
        let Ok(Line::HaggleRecording(version)) = serde_json::from_slice(&header) else {
            bail!("it is not a recording of haggle's")
        };
        Ok((Migration::from_format(version)?, lines))
    }

    fn take(&mut self, line: Line) -> Result<Option<Round>> {
        match line {
            Line::HaggleRecording(_) => bail!("it is a second header"),
            Line::Gap(rounds) => self.missed = self.missed.saturating_add(rounds),
            Line::Component { base64 } => {
                let component = self.sandbox.load(&BASE64_STANDARD.decode(base64)?)?;
                self.components.insert(component.digest().to_owned(), component);
            }
            Line::Policies(stages) => {
                let policy = |mut stored: StoredPolicy| {
                    let ComponentRef::Digest(digest) = &stored.code else {
                        bail!("a component has no digest")
                    };
                    let component =
                        self.components.get(digest).context("a component is missing")?.clone();
                    // The first release recorded a URL with its query, which may hold a token.
                    stored.name = secrets::shown_name(&stored.name).into();
                    Ok(Arc::new(stored.with_component(component)))
                };
                let stages = stages.into_iter().map(|(stage, specs)| {
                    Ok((stage, specs.into_iter().map(policy).collect::<Result<_>>()?))
                });
                self.policies.push(Arc::new(Policies::new(stages.collect::<Result<_>>()?)?));
            }
            Line::Round { policies, input, outcomes, faults } => {
                let policies =
                    self.policies.get(policies).context("its policies are missing")?.clone();
                let outcomes = outcomes.into_iter().map(Into::into).collect();
                return Ok(Some(Round { input: (*input).into(), policies, outcomes, faults }));
            }
        }
        Ok(None)
    }
}

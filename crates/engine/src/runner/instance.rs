//! One instance of a policy, and which handles it has been given.

use fixedbitset::FixedBitSet;
use haggle_model::impossible;
use haggle_model::policy::{
    AgentHandle, AgentProjection, ConfiguredPolicy, Count, Fault, Guest, Interest, JobHandle,
    JobQuery, KindHandle, PolicyData, Scope, Selector, Volume,
};
use haggle_resources::Scalar;

use super::fuel::FuelMeter;
use super::tables::{HandleTables, Inputs};
use super::{CheckMode, MAX_BATCH};

/// The most names of attributes, resources and jobs in an interest. The host does work for each name on
/// each agent, and no fuel pays for that.
const MAX_INTEREST_NAMES: usize = 256;

/// The most lists of running jobs in an interest.
const MAX_JOB_QUERIES: usize = 32;

/// The most counts in an interest.
const MAX_COUNTS: usize = 256;

/// The longest name in an interest, in bytes.
const MAX_NAME_LENGTH: usize = 1024;

/// The longest path of a volume, in bytes.
const MAX_PATH_LENGTH: usize = 255;

/// The handles that a call refers to. The instance must have been given each of them first.
#[derive(Clone, Copy, Default)]
pub(super) struct References<'a> {
    pub(super) jobs: &'a [JobHandle],
    pub(super) agents: &'a [AgentHandle],
    pub(super) kinds: &'a [KindHandle],
}

/// A configured guest, and the handles that it has been given.
pub(super) struct GuestInstance {
    pub(super) guest: Box<dyn Guest>,
    /// What the policy asks for in questions that are not about one job.
    pub(super) default_inputs: Inputs,
    /// The policy's data file, and whether the guest has been given it.
    data: Option<PolicyData>,
    has_data: bool,
    check_mode: CheckMode,
    sent_jobs: SentHandles,
    sent_agents: SentHandles,
    sent_kinds: SentHandles,
}

impl GuestInstance {
    /// Instantiates and configures `policy`.
    pub(super) fn start(
        policy: &ConfiguredPolicy,
        data: Option<PolicyData>,
        tables: &mut HandleTables,
        check_mode: CheckMode,
    ) -> Result<Self, Fault> {
        let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
        let interest = guest.configure(&policy.settings_json())?.map_err(Fault::Refused)?;
        let interest = effective_interest(interest, check_mode)?;
        let mut instance = Self {
            guest,
            default_inputs: tables.inputs(&interest),
            data,
            has_data: false,
            check_mode,
            sent_jobs: SentHandles::default(),
            sent_agents: SentHandles::default(),
            sent_kinds: SentHandles::default(),
        };
        instance.put_data(&interest)?;
        Ok(instance)
    }

    /// How many bytes of data the guest has been given.
    pub(super) fn data_size(&self) -> usize {
        match &self.data {
            Some(data) if self.has_data => data.json().len(),
            _ => 0,
        }
    }

    /// Whether the guest has been given any job that is not among `jobs`.
    pub(super) fn has_jobs_besides(&self, jobs: &[JobHandle]) -> bool {
        let jobs: FixedBitSet = jobs.iter().map(|&JobHandle(id)| id as usize).collect();
        !self.sent_jobs.0.is_subset(&jobs)
    }

    /// Gives the guest those of `references` that it does not have yet, and counts the fuel for that.
    pub(super) fn put(
        &mut self,
        references: References<'_>,
        tables: &mut HandleTables,
        fuel: &mut FuelMeter,
    ) -> Result<(), Fault> {
        for &job in references.jobs {
            self.put_job(job, tables, fuel)?;
        }
        self.put_agents(references.agents, tables)?;
        self.put_kinds(references.kinds, tables)?;
        fuel.charge_overrun(self.guest.take_fuel());
        Ok(())
    }

    fn put_job(
        &mut self,
        handle @ JobHandle(id): JobHandle,
        tables: &mut HandleTables,
        fuel: &mut FuelMeter,
    ) -> Result<(), Fault> {
        if !self.sent_jobs.insert(id) {
            return Ok(());
        }
        let Some(view) = tables.job_view(handle) else {
            impossible!("there is no job with the handle {id}");
            return Ok(());
        };
        let interest = self.guest.put_job(handle, view)?.map_err(Fault::Refused)?;
        fuel.charge(self.guest.take_fuel());
        let interest = effective_interest(interest, self.check_mode)?;
        self.put_data(&interest)?;
        fuel.count_start(self.guest.take_fuel());
        tables.accept_job(handle, interest);
        Ok(())
    }

    /// Gives the guest its data, the first time that an interest asks for it.
    fn put_data(&mut self, interest: &Interest) -> Result<(), Fault> {
        let Some(data) = &self.data else { return Ok(()) };
        if !interest.data || self.has_data {
            return Ok(());
        }
        self.has_data = true;
        self.guest.set_data(data.json())?.map_err(|why| Fault::Refused(format!("its data: {why}")))
    }

    fn put_agents(&mut self, handles: &[AgentHandle], tables: &HandleTables) -> Result<(), Fault> {
        let missing: Vec<AgentHandle> = handles
            .iter()
            .copied()
            .filter(|&AgentHandle(id)| self.sent_agents.insert(id))
            .collect();
        for batch in missing.chunks(MAX_BATCH) {
            let agents =
                batch.iter().filter_map(|&handle| Some((handle, tables.projected_agent(handle)?)));
            self.guest.put_agents(agents.collect())?;
        }
        Ok(())
    }

    fn put_kinds(&mut self, handles: &[KindHandle], tables: &HandleTables) -> Result<(), Fault> {
        let missing: Vec<KindHandle> =
            handles.iter().copied().filter(|&KindHandle(id)| self.sent_kinds.insert(id)).collect();
        for batch in missing.chunks(MAX_BATCH) {
            let kinds: Vec<_> =
                batch.iter().filter_map(|&handle| Some((handle, tables.kind(handle)?))).collect();
            self.guest.put_kinds(&kinds)?;
        }
        Ok(())
    }
}

/// The handles of one type that an instance has been given.
#[derive(Default)]
struct SentHandles(FixedBitSet);

impl SentHandles {
    /// Marks a handle as sent, and returns whether it is new.
    fn insert(&mut self, id: u32) -> bool {
        self.0.grow(id as usize + 1);
        !self.0.put(id as usize)
    }
}

/// Checks an interest that a policy has stated, and widens it under [`CheckMode::FullInput`].
fn effective_interest(mut interest: Interest, check_mode: CheckMode) -> Result<Interest, Fault> {
    let AgentProjection { attributes, jobs: queries, .. } = &interest.projection;
    if queries.len() > MAX_JOB_QUERIES {
        return Err(Fault::InvalidAnswer(format!(
            "its interest has more than {MAX_JOB_QUERIES} lists of jobs"
        )));
    }
    let mut names: Vec<&str> =
        attributes.iter().flatten().chain(&interest.resources).map(String::as_str).collect();
    for query in queries {
        names.push(&query.key);
        names.extend(query.selectors.iter().map(Selector::as_str));
        if let Scope::Attribute(name) = &query.scope {
            names.push(name);
        }
    }
    let has_long_name = |count: &Count| count.by.attribute().unwrap_or("").len() > MAX_NAME_LENGTH;
    if interest.counts.len() > MAX_COUNTS || interest.counts.iter().any(has_long_name) {
        return Err(Fault::InvalidAnswer(format!(
            "its interest has more than {MAX_COUNTS} counts, or one with a name over 1 KiB"
        )));
    }
    if names.len() > MAX_INTEREST_NAMES || names.iter().any(|name| name.len() > MAX_NAME_LENGTH) {
        return Err(Fault::InvalidAnswer(
            "its interest has more than 256 names, or one over 1 KiB".to_owned(),
        ));
    }
    if let Some(volume) = &interest.volume
        && !is_usable(volume)
    {
        return Err(Fault::InvalidAnswer(
            "a `volume` needs a size of at least 1 MiB, and a path inside the sandbox".to_owned(),
        ));
    }
    if check_mode == CheckMode::FullInput {
        let mut jobs = interest.projection.jobs;
        if jobs.iter().all(|query| *query.key != *JobQuery::PLAIN_KEY) {
            jobs.push(JobQuery::all());
        }
        interest.projection = AgentProjection { totals: true, jobs, ..AgentProjection::EVERYTHING };
        interest.waiting = true;
        interest.time = true;
        interest.data = true;
        interest.placements = true;
        interest.scores = true;
    }
    Ok(interest)
}

/// Whether `volume` has a size of at least 1 MiB, and a relative path that stays in the sandbox.
fn is_usable(volume: &Volume) -> bool {
    let is_folder_name =
        |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
    (Scalar::ONE..=Scalar::MAX).contains(&volume.size)
        && volume.container_path.len() <= MAX_PATH_LENGTH
        && volume.container_path.split('/').all(is_folder_name)
}

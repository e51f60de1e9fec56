//! One instance of a policy, and which handles it has been given.

use fixedbitset::FixedBitSet;
use haggle_model::impossible;
use haggle_model::policy::{
    AgentHandle, AgentProjection, ConfiguredPolicy, Fault, Guest, Interest, JobHandle, KindHandle,
    Volume,
};
use haggle_resources::Scalar;

use super::tables::{HandleTables, ProjectionId};
use super::{CheckMode, MAX_BATCH};

/// The most names of attributes and resources in an interest. The host does work for each name on
/// each agent, and no fuel pays for that.
const MAX_INTEREST_NAMES: usize = 256;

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

impl References<'_> {
    /// The job that the call is about, if it is about exactly one.
    pub(super) fn only_job(&self) -> Option<JobHandle> {
        if let [job] = self.jobs { Some(*job) } else { None }
    }
}

/// A configured guest, and the handles that it has been given.
pub(super) struct GuestInstance {
    pub(super) guest: Box<dyn Guest>,
    /// The projection for questions that are not about one job.
    pub(super) default_projection: ProjectionId,
    check_mode: CheckMode,
    sent_jobs: SentHandles,
    sent_agents: SentHandles,
    sent_kinds: SentHandles,
}

impl GuestInstance {
    /// Instantiates and configures `policy`.
    pub(super) fn start(
        policy: &ConfiguredPolicy,
        tables: &mut HandleTables,
        check_mode: CheckMode,
    ) -> Result<Self, Fault> {
        let mut guest = policy.component.instantiate(&policy.name, policy.limits)?;
        let interest = guest.configure(&policy.settings_json())?.map_err(Fault::Refused)?;
        let interest = effective_interest(interest, check_mode)?;
        Ok(Self {
            guest,
            default_projection: tables.projection_id(interest.projection),
            check_mode,
            sent_jobs: SentHandles::default(),
            sent_agents: SentHandles::default(),
            sent_kinds: SentHandles::default(),
        })
    }

    /// Gives the guest those of `references` that it does not have yet.
    pub(super) fn put(
        &mut self,
        references: References<'_>,
        tables: &mut HandleTables,
    ) -> Result<(), Fault> {
        self.put_jobs(references.jobs, tables)?;
        self.put_agents(references.agents, tables)?;
        self.put_kinds(references.kinds, tables)
    }

    fn put_jobs(&mut self, handles: &[JobHandle], tables: &mut HandleTables) -> Result<(), Fault> {
        for &handle @ JobHandle(id) in handles {
            if !self.sent_jobs.insert(id) {
                continue;
            }
            let Some(view) = tables.job_view(handle) else {
                impossible!("there is no job with the handle {id}");
                continue;
            };
            let interest = self.guest.put_job(handle, view)?.map_err(Fault::Refused)?;
            tables.accept_job(handle, effective_interest(interest, self.check_mode)?);
        }
        Ok(())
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
    let attributes = interest.projection.attributes.as_deref().unwrap_or_default();
    let name_count = attributes.len() + interest.resources.len();
    let mut names = attributes.iter().chain(&interest.resources);
    if name_count > MAX_INTEREST_NAMES || names.any(|name| name.len() > MAX_NAME_LENGTH) {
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
        interest.projection = AgentProjection::EVERYTHING;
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

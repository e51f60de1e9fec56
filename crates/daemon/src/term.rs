//! One term as leader: reading the state, starting each part on it, and stopping them again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use haggle_engine::proxy::GatewayState;
use haggle_engine::{Scheduler, SchedulerChange, SchedulerState};
use haggle_formats::state;
use haggle_gateway::{Gateway, Services};
use haggle_model::text::count;
use haggle_store::{Batch, Loaded, StateDir, Store};
use haggle_util::{RequestError, secrets};

use crate::actor::{ActorParts, SchedulerActor, SchedulerHandle};
use crate::audit::AuditLog;
use crate::daemon::Daemon;
use crate::gateway_services::GatewayServices;
use crate::leadership::{Leader, Leadership};
use crate::policies::{InitialPolicies, PolicyManager, Reloader, watch_faults};
use crate::rounds::RoundRunner;
use crate::tokens::TokenManager;
use crate::totals::TotalsKeeper;

/// How often haggle checks whether it has found a master to ask for the agents' totals.
const MASTER_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The least time between two commits that store only refusals. It bounds the writes that anyone
/// without a token can cause.
const REFUSAL_COMMIT_INTERVAL: Duration = Duration::from_millis(250);

/// A store, and what was in it.
pub(super) struct OpenedState {
    store: Box<dyn Store>,
    scheduler: SchedulerState,
    gateway: GatewayState,
    policies: InitialPolicies,
    tokens: BTreeMap<String, state::Token>,
    audit_log: Arc<AuditLog>,
}

impl Daemon {
    /// Leads alone, on the state in `state_dir`, until the daemon is stopped or cannot store.
    pub async fn run_alone(&self, state_dir: StateDir) -> Result<()> {
        let store = tokio::task::spawn_blocking(|| state_dir.open()).await??;
        self.lead(self.open(store).await?, std::future::pending()).await
    }

    /// Reads the state, and compiles its policies.
    pub(super) async fn open(&self, mut store: Box<dyn Store>) -> Result<OpenedState> {
        self.leadership.send_replace(Leadership::Waiting("reading the state".to_owned()));
        let source = self.policy_source.clone();
        let authenticator = self.authenticator.clone();
        let open = move || {
            let Loaded {
                mut scheduler,
                gateway,
                policies,
                components,
                data,
                is_unchecked,
                tokens,
                audit_log,
            } = Loaded::open(&mut *store)?;
            authenticator.check_bootstrap_is_not_among(&tokens)?;
            // The first release stored a policy's URL with its query. A holding with that name would
            // seem to have lost its policy, and would be released.
            for holding in scheduler.holdings.values_mut() {
                holding.policy = secrets::shown_name(&holding.policy).into();
            }
            let audit_log = Arc::new(AuditLog::new(audit_log));
            let policies =
                source.load(policies, is_unchecked, &components, &data, &mut *store, &audit_log)?;
            if is_unchecked {
                // Storing the framework's record anew removes the restore's mark.
                let mut batch = Batch::default();
                batch.add_scheduler_change(SchedulerChange::Meta(scheduler.meta.clone()));
                store.write(&batch)?;
            }
            Ok(OpenedState { store, scheduler, gateway, policies, tokens, audit_log })
        };
        tokio::task::spawn_blocking(open).await?
    }

    /// Leads until the daemon is stopped, is `deposed`, or cannot store.
    pub(super) async fn lead(
        &self,
        state: OpenedState,
        deposed: impl Future<Output = ()>,
    ) -> Result<()> {
        let published = state.policies.publish()?;
        let policy_set = published.subscribe();
        let first_set = policy_set.borrow().clone();
        let needs_gateway = !state.gateway.frameworks.is_empty() || !first_set.rules.is_empty();
        if needs_gateway && self.gateway.is_none() {
            tracing::warn!("there are frameworks or rules for the gateway, but no --gateway");
        }

        let totals = Arc::new(TotalsKeeper::new(self.agents.clone()));
        let mut scheduler =
            Scheduler::new(self.scheduler.clone(), first_set.policies.clone(), state.scheduler);
        scheduler.set_policy_set(&first_set);
        scheduler.restore_frameworks(&state.gateway);
        scheduler.set_totals(totals.totals());
        drop(first_set);
        tracing::info!("starting with {} on record", count(scheduler.jobs().count(), "job"));
        let (rounds, fault_reports) = RoundRunner::new(
            policy_set.clone(),
            self.recorder.clone(),
            totals.clone(),
            self.telemetry.clone(),
        );
        let (mut actor, scheduler) = SchedulerActor::start(ActorParts {
            scheduler,
            store: state.store,
            client: self.client.clone(),
            gateway_url: self.gateway.as_ref().map(|settings| settings.url.clone()),
            policy_set: policy_set.clone(),
            rounds: rounds.clone(),
            recorder: self.recorder.clone(),
            audit_log: state.audit_log.clone(),
            telemetry: self.telemetry.clone(),
            heartbeats: self.heartbeats.clone(),
        })?;
        let policies = Arc::new(PolicyManager::new(
            state.policies,
            published,
            self.scheduler.reservable_roles().to_vec(),
            scheduler.clone(),
            rounds.clone(),
            self.telemetry.clone(),
        ));
        let tokens = Arc::new(TokenManager::new(
            state.tokens,
            self.authenticator.clone(),
            scheduler.clone(),
        ));
        if let Some(warning) = tokens.warning() {
            tracing::warn!("{warning}");
        }
        let for_gateway = Arc::new(GatewayServices {
            leadership: self.watch_leadership(),
            scheduler: scheduler.clone(),
            reservation_interest: actor.reservation_interest(),
            orders: actor.orders(),
            reservation_planner: Arc::default(),
            rounds,
            telemetry: self.telemetry.clone(),
        });
        let services = Services {
            store: for_gateway.clone(),
            reservations: for_gateway.clone(),
            queues: for_gateway.clone(),
            observer: for_gateway,
            policy_set,
            cluster: actor.cluster(),
        };

        // `serve` sends commands to the event loop, so the two must run side by side.
        let serve = async {
            // A config file that changed while this daemon did not lead is in force before any offer.
            let reloader = Reloader::start(&policies, &self.policy_source).await;
            scheduler.connect().await;
            let gateway = self.gateway.clone().map(|settings| {
                Gateway::open(settings, self.client.clone(), services, state.gateway.frameworks)
            });
            let leader = Leader {
                scheduler: scheduler.clone(),
                policies: policies.clone(),
                tokens,
                gateway,
                totals: totals.clone(),
                telemetry: self.telemetry.clone(),
                audit_log: state.audit_log.clone(),
            };
            self.leadership.send_replace(Leadership::Leader(leader));
            let quarantine = watch_faults(&policies, fault_reports);
            tokio::join!(
                reloader.watch(),
                quarantine,
                self.keep_totals(&totals, &scheduler),
                store_refusals(&state.audit_log, &scheduler),
                self.announce_gateway()
            );
        };
        let result = tokio::select! {
            error = actor.run() => Err(error),
            () = serve => {
                Err(RequestError::Unavailable("cannot watch the config file".to_owned()).into())
            }
            () = deposed => Err(haggle_store::Error::Deposed.into()),
            () = self.stopped() => Ok(()),
        };

        let before = self.leadership.send_replace(Leadership::Waiting("stopping".to_owned()));
        if let Leadership::Leader(Leader { gateway: Some(gateway), .. }) = before {
            gateway.close();
        }
        actor.finish().await;
        result
    }

    /// Gives the scheduler and the recorder the agents' totals whenever they are needed, until the
    /// scheduler stops.
    async fn keep_totals(&self, totals: &TotalsKeeper, scheduler: &SchedulerHandle) {
        while let Ok(master) = scheduler.master().await {
            let Some(master) = master else {
                tokio::time::sleep(MASTER_POLL_INTERVAL).await;
                continue;
            };
            if scheduler.set_totals(totals.fetch(master).await).await.is_err() {
                return;
            }
            if let Some(recorder) = &self.recorder
                && let Some(list) = self.agents.cached()
            {
                recorder.write_agents(list.requested_at, list.active.clone());
            }
            totals.wait_until_needed().await;
        }
    }

    /// Keeps the gateway announced in ZooKeeper, if its settings ask for that.
    async fn announce_gateway(&self) {
        if let Some(settings) = &self.gateway
            && let Some(publication) = &settings.publication
        {
            publication.keep_up().await;
        }
    }
}

/// Stores the audit log's entries that no change takes to the store, until the scheduler stops.
async fn store_refusals(audit_log: &AuditLog, scheduler: &SchedulerHandle) {
    loop {
        audit_log.wait_for_unstored().await;
        if scheduler.store(Batch::default(), Vec::new()).await.is_err() {
            return;
        }
        tokio::time::sleep(REFUSAL_COMMIT_INTERVAL).await;
    }
}

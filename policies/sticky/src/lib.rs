//! Gives each instance of a job with `reserve = true` a reservation of its own, perhaps with a
//! persistent volume, so that it comes back to the same agent and the same data.

use haggle_policy_common::Amount;
use haggle_sdk::{
    Findings, Holding, Interest, Job, Opening, Policy, Reservation, Slice, Tenant, Trim, Volume,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Sticky {}

#[derive(Deserialize)]
struct Options {
    #[serde(default)]
    reserve: bool,
    volume: Option<VolumeOptions>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { size = \"1g\", path = \"data\" }")]
struct VolumeOptions {
    size: Amount,
    path: String,
}

impl Policy for Sticky {
    type Options = Options;

    fn admit(&self, job: &Job<Options>) -> Result<(), String> {
        match job.options {
            Options { reserve: false, volume: Some(_) } => {
                Err("`volume` needs `reserve = true`".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn interest(&self, job: Option<&Job<Options>>) -> Interest {
        let Some(Options { reserve: true, volume }) = job.map(|job| &job.options) else {
            return Interest::NOTHING;
        };
        Interest::NOTHING.tenancy(
            volume.as_ref().map(|it| Volume { size: it.size.0, container_path: it.path.clone() }),
        )
    }
}

impl Reservation for Sticky {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        let vacated =
            (0..).zip(holdings).filter(|(_, holding)| holding.tenant == Some(Tenant::ScaledDown));
        let trims = vacated.map(|(holding, _)| Trim { holding, keep: Vec::new() }).collect();
        Findings { trims, appetites: Vec::new(), valid_until: None }
    }

    fn reserve(
        &self,
        Opening { request, .. }: &Opening<'_, Options>,
    ) -> Result<Vec<Slice>, String> {
        request.take(|_| Some(())).map_err(|want| {
            match request
                .sources
                .iter()
                .find(|source| source.want == want && source.kind.indivisible)
            {
                Some(mount) => format!(
                    "a MOUNT disk goes whole, and this one has {} MiB",
                    mount.free.scalar() / 1000
                ),
                None => format!("not enough unreserved {}", request.name(want)),
            }
        })
    }
}

haggle_sdk::export!(Sticky: reservation);

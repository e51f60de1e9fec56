//! Gives each instance of a job with `reserve = true` a reservation of its own, perhaps with a
//! persistent volume, so that it comes back to the same agent and the same data.

use haggle_policy_common::Amount;
use haggle_sdk::{
    Findings, Holding, Interest, Job, Opening, Policy, Request, Reservation, Slice, Tenant, Trim,
    Volume,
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
        if job.options.volume.is_some() && !job.options.reserve {
            return Err("`volume` needs `reserve = true`".to_owned());
        }
        Ok(())
    }

    fn interest(&self, job: Option<&Job<Options>>) -> Interest {
        let Some(Options { reserve: true, volume }) = job.map(|job| &job.options) else {
            return Interest::NOTHING;
        };
        let volume = volume.as_ref().map(|volume| Volume {
            size: volume.size.thousandths,
            container_path: volume.path.clone(),
        });
        Interest::NOTHING.tenancy(volume)
    }
}

impl Reservation for Sticky {
    fn review(&self, _now: u64, holdings: &[Holding<'_>]) -> Findings {
        // An instance that has only ended keeps its holding. Scaling down releases it.
        let trims = (0..)
            .zip(holdings)
            .filter(|(_, holding)| holding.tenant == Some(Tenant::ScaledDown))
            .map(|(index, _)| Trim { holding: index, keep: Vec::new() })
            .collect();
        Findings { trims, appetites: Vec::new(), valid_until: None }
    }

    fn reserve(&self, opening: &Opening<'_, Options>) -> Result<Vec<Slice>, String> {
        let request = &opening.request;
        request.take(|_| Some(())).map_err(|want| why_unmet(request, want))
    }
}

haggle_sdk::export!(Sticky: reservation);

/// Explains to an operator why the want at the index `want` cannot be met.
fn why_unmet(request: &Request<'_>, want: usize) -> String {
    for source in &request.sources {
        if source.want == want && source.kind.indivisible {
            let mebibytes = source.free.scalar() / 1000;
            return format!("a MOUNT disk goes whole, and this one has {mebibytes} MiB");
        }
    }
    format!("not enough unreserved {}", request.name(want))
}

//! Whatever slices the verifier passes are in the offer, and are exactly what the task needs.
#![no_main]

use haggle_engine::verify::{Access, ResourceRequest};
use haggle_mesos::proto::{self, Resource};
use haggle_mesos::{Offer, Resources};
use haggle_model::{Caps, Need, Usage, Want};
use haggle_resources::{Amount, Scalar, Slice};

fn amount(ports: bool, number: u8) -> Amount {
    match (ports, number) {
        (true, bits) => {
            Amount::Ranges((1..=8).filter(|port| bits >> (port - 1) & 1 == 1).collect())
        }
        (false, u8::MAX) => Amount::Scalar(Scalar::new(u64::MAX)),
        (false, number) => Amount::Scalar(Scalar::new(number.into())),
    }
}

type Input = (Vec<(u8, u8)>, Vec<(u8, bool, u8)>, [u8; 4], bool);

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (offered, slices, [cpus, disk, ports, cap], revocable) = input;
    let resource = |&(kind, number): &(u8, u8)| {
        let name = ["cpus", "disk", "ports", "mem"][usize::from(kind & 3)];
        let mut resource = Resource::new(name, &amount(name == "ports", number));
        resource.revocable = (kind & 4 != 0).then(Default::default);
        resource.role = (kind & 8 != 0).then(|| "web".into());
        if kind & 16 != 0 {
            resource.as_volume(&number.to_string(), None, "data")
        } else {
            resource
        }
    };
    let resources = offered.iter().map(resource).collect();
    let offer =
        proto::Offer { id: "o".into(), agent_id: "a".into(), resources, ..Default::default() };
    let Ok(offer) = Offer::try_from(offer) else { return };
    let [cpus, disk, cap] = [cpus, disk, cap].map(|number| Scalar::new(number.into()));
    let needs = [
        Need::exactly("cpus", cpus),
        Need::exactly("disk", disk),
        Need::new("ports", Want::Numbers(vec![0; usize::from(ports & 3)])),
    ];
    let remaining_caps = Caps { cpus: Some(cap), ..Caps::default() };
    let request = ResourceRequest {
        needs: &needs,
        revocable,
        remaining_caps,
        executor: &[],
        access: Access::Open,
    };
    let slices = slices.iter().map(|&(index, ports, number)| Slice {
        index: index.into(),
        amount: amount(ports, number),
    });
    let Ok((verified, _)) = request.verify(&offer, offer.amounts(), slices.collect()) else {
        return;
    };

    let taken = verified.resources(&offer);
    let scalars = || taken.iter().filter(|it| it.name != "ports");
    assert!(Resources::from_iter(offer.resources()).without(scalars()).is_some());
    assert_eq!(Usage::of(&taken), Usage { cpus, ..Usage::default() });
    assert_eq!(
        scalars()
            .filter(|it| it.name == "disk")
            .map(|it| it.amount().unwrap().scalar())
            .sum::<Scalar>(),
        disk
    );
    assert!(cpus <= cap && scalars().all(|it| it.volume_id().is_none()));
    assert!(revocable || taken.iter().all(|it| it.revocable.is_none()));
});

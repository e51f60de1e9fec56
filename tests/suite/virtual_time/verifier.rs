//! Properties of the verifier, and of carving through the real components.

use std::collections::BTreeMap;

use haggle_engine::verify::{Access, ResourceRequest, Violation};
use haggle_mesos::proto::Resource;
use haggle_mesos::{Offer, Resources, proto};
use haggle_model::{Caps, Need, Span, Want};
use haggle_resources::{Amount, Scalar, Slice};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::policies;
use crate::support::world::{World, machine};

/// Every way in which one resource can differ from another of its name, for the role `a/b`.
fn kinds() -> Vec<Value> {
    let labels = json!({"labels": [{"key": "app", "value": "db"}, {"key": "bare"}]});
    vec![
        json!({}),
        json!({"role": "a/b"}),
        json!({"role": "a/b", "reservation": {"principal": ""}}),
        json!({"role": "a/b", "reservation": {"principal": "ops", "labels": labels}}),
        json!({"reservations": [{"type": "STATIC", "role": "a"}, {"type": "DYNAMIC", "role": "a/b", "labels": labels}]}),
        json!({"revocable": {}}),
        json!({"provider_id": {"value": "p"}}),
    ]
}

/// A resource of one of the [`kinds`].
fn resource(name: &str, kind: &Value, amount: &Amount) -> Resource {
    let mut fields = kind.clone();
    fields["name"] = name.into();
    fields["type"] = "SCALAR".into();
    serde_json::from_value::<Resource>(fields).unwrap().with_amount(amount)
}

fn scalar(thousandths: u64) -> Amount {
    Amount::Scalar(Scalar::new(thousandths))
}

prop_compose! {
    /// One scalar in up to four kinds, each with fewer than `most` thousandths.
    fn spread(name: &'static str, most: u64)(kinds in subsequence(kinds(), 1..5), amounts in vec(1..most, 5)) -> Vec<Resource> {
        kinds.iter().zip(amounts).map(|(kind, amount)| resource(name, kind, &scalar(amount))).collect()
    }
}

prop_compose! {
    /// An agent's resources, with something of every form.
    fn resources()(
        cpus in spread("cpus", 4000), mem in spread("mem", 900_000), disk in spread("disk", 500_000),
        ports in btree_set(8000..8012u64, 2..10), kind in select(kinds()),
    ) -> Vec<Resource> {
        let some_ports = |remainder| Amount::Ranges(ports.iter().copied().filter(|port| port % 3 == remainder).collect());
        let mount = json!({"disk": {"source": {"type": "MOUNT", "mount": {"root": "/m"}}}});
        let volume = json!({"role": "a/b", "disk": {"persistence": {"id": "v"}, "volume": {"mode": "RW", "container_path": "d"}}});
        let others = vec![
            resource("ports", &kinds()[3], &some_ports(0)),
            resource("ports", &json!({}), &some_ports(1)),
            resource("disk", &mount, &scalar(300_000)),
            resource("disk", &volume, &scalar(700_000)),
            resource("seats", &kind, &Amount::Set(["x", "y"].map(String::from).into())),
        ];
        [cpus, mem, disk, others].concat()
    }
}

prop_compose! {
    /// A job file, without its name.
    fn job()(
        cpus in 1..3000u64, elastic in any::<bool>(), mem in 1..400u64, disk in select(vec![0, 100, 300, 450]),
        ports in select(vec!["[]", "[0]", "[0, 8001, 0]"]), revocable in any::<bool>(), instances in 1..5u32,
        extra in select(vec!["", "", "volumes = ['v']", "resources.seats = ['y']", "max_cpus = 3"]),
    ) -> String {
        let cpus = if elastic { format!("{{ min = {}, max = 3.5 }}", Scalar::new(cpus)) } else { Scalar::new(cpus).to_string() };
        format!("cpus = {cpus};;mem = {mem};;disk = {disk};;ports = {ports};;revocable = {revocable};;instances = {instances};;{extra}")
    }
}

fn offer(resources: Vec<Resource>) -> Offer {
    proto::Offer { id: "o".into(), agent_id: "a".into(), resources, ..Default::default() }
        .try_into()
        .unwrap()
}

/// The sum of each kind of resource. It shares only the arithmetic with the code under test.
fn totals<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> BTreeMap<String, Amount> {
    let mut totals = BTreeMap::<String, Amount>::new();
    for resource in resources {
        let amount = resource.amount().unwrap();
        let mut kind = serde_json::to_value(resource).unwrap();
        kind.as_object_mut().unwrap().retain(|key, _| {
            !["scalar", "ranges", "set", "allocation_info"].contains(&key.as_str())
        });
        totals
            .entry(kind.to_string())
            .and_modify(|sum| *sum = sum.checked_add(&amount).unwrap())
            .or_insert(amount);
    }
    totals.retain(|_, amount| !amount.is_empty());
    totals
}

#[test]
fn taken_plus_left_equals_offered_with_all_metadata_kept() {
    let partitions = ["offer-order", "reserved-first", "reserved-only"]
        .map(|name| policies(&format!("stages.partition = '{name}'")));
    let config = ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let launched = std::cell::Cell::new(0);
    proptest!(config, |(offered in resources(), jobs in vec(job(), 1..4), policies in select(partitions.to_vec()))| {
        let mut agent = machine("a cpus:1");
        agent.free = Resources::from_iter(&offered);
        let mut world = World::with(&[], &["a/b"], policies);
        world.master.add_machine(agent);
        for (number, job) in jobs.iter().enumerate() {
            world.submit(&format!("j{number}"), job);
        }
        world.run(0.1);

        let decision = &world.decisions[0];
        prop_assert!(!matches!(&decision.outcome, Err(reason) if reason.cause.code() == "fault"), "{:?}", decision.outcome);
        let mut left = decision.offer.amounts().clone();
        for slice in decision.outcome.iter().flatten().flat_map(|task| task.slices.slices()) {
            left.take(slice).unwrap();
        }
        let left: Vec<_> = decision.offer.resources().iter().zip(left.amounts()).map(|(resource, amount)| resource.with_amount(amount)).collect();
        let taken: Vec<&Resource> = world.master.tasks().flat_map(|task| &task.info.resources).collect();
        prop_assert_eq!(totals(taken.iter().copied().chain(&left)), totals(&offered));
        prop_assert!(taken.iter().all(|resource| resource.allocation_info.as_ref().unwrap().role() == "a/b"));
        prop_assert!(world.master.invalid_tasks().is_empty());
        launched.set(launched.get() + world.master.tasks().count());
    });
    assert!(launched.get() > 300, "only {} tasks were placed", launched.get());
}

#[test]
fn the_verifier_rejects_exactly_the_plans_that_break_a_rule() {
    let config = ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let seen = std::cell::RefCell::new(BTreeMap::<&str, u32>::new());
    let plans = vec((0..4usize, 0..4u64), 0..4);
    proptest!(config, |(offered in vec(1..6u64, 3), plan in plans, least in 1..4u64, slack in 0..4u64, cap in 0..8u64)| {
        let offer = offer(offered.iter().zip(kinds()).map(|(&amount, kind)| resource("cpus", &kind, &scalar(amount))).collect());
        let span = Span { least: Scalar::new(least), most: Scalar::new(least + slack), step: Scalar::LEAST };
        let needs = [Need::new("cpus", Want::Scalar(span))];
        let remaining_caps = Caps { cpus: Some(Scalar::new(cap)), ..Caps::default() };
        let slices = plan.iter().map(|&(index, amount)| Slice { index, amount: scalar(amount) }).collect();
        let verdict = ResourceRequest { needs: &needs, revocable: false, remaining_caps, executor: &[], access: Access::Open }.verify(&offer, offer.amounts(), slices);

        let taken_from = |source| -> u64 {
            plan.iter().filter(|&&(index, _)| index == source).map(|&(_, amount)| amount).sum()
        };
        let total: u64 = (0..4).map(taken_from).sum();
        let expected = if (0..4).any(|index| taken_from(index) > offered.get(index).copied().unwrap_or(0)) {
            "over the offer"
        } else if total > least + slack {
            "over the need"
        } else if total < least {
            "under the need"
        } else if total > cap {
            "over a cap"
        } else {
            "valid"
        };
        let actual = match verdict {
            Ok(_) => "valid",
            Err(Violation::OverOffer(_)) => "over the offer",
            Err(Violation::OverNeed(..)) => "over the need",
            Err(Violation::UnderNeed(_)) => "under the need",
            Err(Violation::OverCap(..)) => "over a cap",
            Err(_) => "something else",
        };
        prop_assert_eq!(actual, expected);
        *seen.borrow_mut().entry(expected).or_default() += 1;
    });
    assert!(
        seen.borrow().len() == 5 && seen.borrow().values().all(|&count| count > 50),
        "{seen:?}"
    );
}

#[test]
fn the_verifier_keeps_mesos_rules_on_kinds() {
    let mount = json!({"disk": {"source": {"type": "MOUNT"}}});
    let volume = json!({"disk": {"persistence": {"id": "v"}}});
    let ports = |numbers: &[u64]| Amount::Ranges(numbers.iter().copied().collect());
    let offer = offer(vec![
        resource("disk", &json!({}), &scalar(10)),
        resource("disk", &json!({"revocable": {}}), &scalar(10)),
        resource("disk", &mount, &scalar(10)),
        resource("disk", &volume, &scalar(4)),
        resource("ports", &json!({}), &ports(&[1, 2, 3])),
    ]);
    let verify = |need: Need, revocable, executor: &[Resource], slices: &[(usize, Amount)]| {
        let slices =
            slices.iter().cloned().map(|(index, amount)| Slice { index, amount }).collect();
        let request = ResourceRequest {
            needs: &[need],
            revocable,
            remaining_caps: Caps::default(),
            executor,
            access: Access::Open,
        };
        request.verify(&offer, offer.amounts(), slices).map(drop)
    };
    let disk = || Need::exactly("disk", Scalar::new(4));
    let port = || Need::new("ports", Want::Numbers(vec![2, 0]));
    let named = || Need::new("disk", Want::Volume("v".to_owned()));

    assert_eq!(verify(disk(), true, &[], &[(1, scalar(4))]), Ok(()));
    assert!(matches!(verify(disk(), false, &[], &[(1, scalar(4))]), Err(Violation::Unclaimed(_))));
    assert!(matches!(
        verify(disk(), true, &offer.resources()[..1], &[(1, scalar(4))]),
        Err(Violation::Unclaimed(_))
    ));
    assert!(matches!(
        verify(disk(), true, &[], &[(0, scalar(2)), (1, scalar(2))]),
        Err(Violation::Mixed(_))
    ));
    assert!(matches!(verify(disk(), true, &[], &[(2, scalar(4))]), Err(Violation::Split(_))));
    assert!(matches!(verify(disk(), true, &[], &[(3, scalar(4))]), Err(Violation::Unclaimed(_))));
    assert!(matches!(
        verify(disk(), true, &[], &[(0, scalar(4)), (4, ports(&[1]))]),
        Err(Violation::Unclaimed(_))
    ));
    assert_eq!(verify(named(), false, &[], &[(3, scalar(4))]), Ok(()));
    assert!(matches!(verify(named(), false, &[], &[(3, scalar(2))]), Err(Violation::Split(_))));
    assert_eq!(verify(port(), false, &[], &[(4, ports(&[2, 3]))]), Ok(()));
    assert!(matches!(
        verify(port(), false, &[], &[(4, ports(&[1, 3]))]),
        Err(Violation::UnderNeed(_))
    ));
    assert!(matches!(
        verify(port(), false, &[], &[(4, ports(&[1, 2, 3]))]),
        Err(Violation::OverNeed(..))
    ));
    assert!(matches!(
        verify(port(), false, &[], &[(4, ports(&[2, 4]))]),
        Err(Violation::OverOffer(_))
    ));
}

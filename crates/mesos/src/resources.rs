//! Adding and subtracting lists of resources, as a master does.

use haggle_resources::Amount;

use crate::proto::Resource;

/// Resources as a master adds them up: one entry for each kind, whatever role it is allocated to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(Vec<Resource>);

impl Resources {
    /// The entries, none of them empty.
    pub fn resources(&self) -> &[Resource] {
        &self.0
    }

    /// Whether there are no resources.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether there is any amount of a resource that is like `resource` in all but its amount.
    pub fn has_kind(&self, resource: &Resource) -> bool {
        let (resource, _) = unallocated(resource);
        self.0.iter().any(|held| held.is_same_kind(&resource))
    }

    /// Adds `resource`, unless it has no amount. A shared volume counts once, however often it is added.
    pub fn add(&mut self, resource: &Resource) {
        let (resource, amount) = unallocated(resource);
        let Some(amount) = amount.filter(|amount| !amount.is_empty()) else { return };
        match self.0.iter_mut().find(|held| held.is_same_kind(&resource)) {
            Some(_) if resource.shared.is_some() => {}
            Some(held) => {
                let sum = held.amount().ok().and_then(|held| held.checked_add(&amount));
                *held = held.with_amount(&sum.unwrap_or(amount));
            }
            None => self.0.push(resource),
        }
    }

    /// What is left after taking `resources` away. `None` if some of them are not here.
    pub fn without<'a>(&self, resources: impl IntoIterator<Item = &'a Resource>) -> Option<Self> {
        let mut left = self.0.clone();
        for (resource, amount) in resources.into_iter().map(unallocated) {
            let position = left.iter().position(|held| held.is_same_kind(&resource))?;
            let held = left.get_mut(position)?;
            let rest = held.amount().ok()?.checked_sub(&amount?)?;
            if rest.is_empty() {
                left.remove(position);
            } else if held.is_indivisible() {
                return None;
            } else {
                *held = held.with_amount(&rest);
            }
        }
        Some(Self(left))
    }
}

impl<'a> Extend<&'a Resource> for Resources {
    fn extend<I: IntoIterator<Item = &'a Resource>>(&mut self, resources: I) {
        for resource in resources {
            self.add(resource);
        }
    }
}

impl<'a> FromIterator<&'a Resource> for Resources {
    fn from_iter<I: IntoIterator<Item = &'a Resource>>(resources: I) -> Self {
        let mut sum = Self::default();
        sum.extend(resources);
        sum
    }
}

/// `resource` without the role that it is allocated to, and its amount if that is valid.
fn unallocated(resource: &Resource) -> (Resource, Option<Amount>) {
    (Resource { allocation_info: None, ..resource.clone() }, resource.amount().ok())
}

/// Resources as text, such as `cpus(web):1.5 mem:256`.
pub fn spell(resources: &[Resource]) -> String {
    let each: Vec<String> = resources.iter().map(ToString::to_string).collect();
    each.join(" ")
}

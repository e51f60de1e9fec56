//! Looks up the stock components, which are built into the program.

use haggle_model::policy::Component;
use haggle_stock::COMPONENTS;

/// The name of the stock policy that has the same bytes as `component`, if there is one.
pub fn stock_name(component: &dyn Component) -> Option<&'static str> {
    COMPONENTS.iter().find(|&&(_, bytes)| bytes == component.bytes()).map(|&(name, _)| name)
}

/// The names of all the stock policies.
pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    COMPONENTS.iter().map(|&(name, _)| name)
}

/// The component of the stock policy called `name`.
pub(crate) fn bytes(name: &str) -> Option<&'static [u8]> {
    COMPONENTS.iter().find(|&&(stock, _)| stock == name).map(|&(_, bytes)| bytes)
}

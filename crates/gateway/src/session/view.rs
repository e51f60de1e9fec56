//! Describing a session's framework for the API.

use haggle_api::FrameworkView;
use haggle_util::clock;

use super::Session;
use super::lifecycle::SessionState;

impl Session {
    pub(super) fn view(&self) -> FrameworkView {
        let info = self.proxy.info();
        let registration = self.proxy.registration();
        let tasks = self.proxy.running();
        let offers = self.proxy.outstanding();
        let rule = self.proxy.effective_rule();
        let mut view = FrameworkView {
            id: self.proxy.id().to_string(),
            name: info.name.to_string(),
            roles: info.all_roles(),
            principal: info.principal.as_ref().map(Into::into),
            protocol: if registration.driver.is_some() { "v0" } else { "v1" }.to_owned(),
            connected: self.downstream.is_some(),
            teardown: registration.deadline.map(clock::rfc3339),
            trouble: self.upstream_error.clone(),
            rule: rule.map(|rule| rule.number),
            queue: rule.map(|rule| rule.job.queue().to_string()),
            caps: rule.map(|rule| rule.job.caps).unwrap_or_default(),
            tasks: tasks.count,
            used: tasks.usage,
            offers: offers.count,
            offered: offers.usage,
            suppressed: registration.suppressed.iter().cloned().collect(),
        };
        if self.state == SessionState::Superseded {
            view.teardown = None;
            view.trouble = Some("another scheduler has taken it over".to_owned());
        }
        view
    }
}

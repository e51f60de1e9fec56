//! Asking an admission policy for its defaults, and for its approval.

use haggle_model::policy::{AdmissionRequest, Fault, Guest, PolicyMessage};
use haggle_model::{JobSpec, Options, Timestamp};

use super::PolicyRunner;
use super::instance::References;

impl PolicyRunner {
    /// Asks for the keys to fill in where `job` leaves them out.
    pub(crate) fn defaults(
        &mut self,
        now: Timestamp,
        job: &JobSpec,
    ) -> Result<Options, PolicyMessage> {
        self.ask_about_submission(now, job, None, |guest, request| {
            serde_json::from_str(&guest.defaults(request)?).map_err(|error| {
                Fault::InvalidAnswer(format!("its defaults are not a JSON object: {error}"))
            })
        })
    }

    /// Asks whether `job` is admitted, in place of `previous` if that is given. The inner error is the
    /// policy's refusal, and the outer one is its fault.
    pub(crate) fn approve(
        &mut self,
        now: Timestamp,
        job: &JobSpec,
        previous: Option<&JobSpec>,
    ) -> Result<Result<(), PolicyMessage>, PolicyMessage> {
        let answer =
            self.ask_about_submission(now, job, previous, |guest, request| guest.approve(request))?;
        Ok(answer.map_err(|reason| self.policy.message(&reason)))
    }

    fn ask_about_submission<T>(
        &mut self,
        now: Timestamp,
        job: &JobSpec,
        previous: Option<&JobSpec>,
        mut question: impl FnMut(&mut dyn Guest, AdmissionRequest) -> Result<T, Fault>,
    ) -> Result<T, PolicyMessage> {
        let job = self.put_job(job, None)?.handle;
        let previous = match previous {
            Some(previous) => Some(self.put_job(previous, None)?.handle),
            None => None,
        };
        let jobs: Vec<_> = [job].into_iter().chain(previous).collect();
        let request = AdmissionRequest { job, previous, now };
        self.ask(References { jobs: &jobs, ..References::default() }, |guest| {
            question(guest, request)
        })
    }
}

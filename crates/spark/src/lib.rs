//! Spark's properties and submissions as haggle jobs.
//!
//! It follows Spark 3.5's three Mesos schedulers, without their bugs: [`coarse`] and [`fine`] make a
//! job of an application's executors, and a [`Dispatcher`] makes one of each [`Submission`].

mod application;
mod command;
mod container;
mod dispatcher;
mod drivers;
mod properties;
mod secrets;
mod submission;

pub use application::{coarse, fine};
pub use dispatcher::Dispatcher;
pub use drivers::DriverHandler;
pub use properties::{Properties, SparkError};
pub use submission::Submission;

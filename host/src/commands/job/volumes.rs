//! Tells the user what a command does with a job's volumes.

use std::io;
use std::io::Write;

use haggle_api::VolumeView;
use haggle_model::text;
use haggle_model::text::count;

/// Lists `volumes`, if there are any, under a heading such as `{before} 2 volumes{after}:`.
pub(super) fn list(
    out: &mut impl Write,
    before: &str,
    after: &str,
    volumes: &[VolumeView],
) -> io::Result<()> {
    if volumes.is_empty() {
        return Ok(());
    }
    writeln!(out, "{before} {}{after}:", count(volumes.len(), "volume"))?;
    for volume in volumes {
        writeln!(out, "  {}", text::one_line(&volume.to_string(), 500))?;
    }
    Ok(())
}

/// Lists the volumes that a new job has inherited, if there are any.
pub(super) fn list_inherited(out: &mut impl Write, volumes: &[VolumeView]) -> io::Result<()> {
    list(out, "It inherits", ", whatever size and path the job asks for", volumes)
}

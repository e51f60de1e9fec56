//! The manual's examples.

use crate::support::process::{Scratch, haggle};
use crate::support::{assert_has, tests_folder};

pub(crate) fn read(path: &str) -> String {
    std::fs::read_to_string(tests_folder().join("..").join(path)).unwrap()
}

pub(crate) fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// Each `toml` block of a policy's section is a config file, or the rest of a job if it starts with
/// `# job`. The `text` block after them is the hosts and outcomes that `eval` gives on the example
/// offers.
#[test]
fn every_stock_policy_has_a_section_whose_example_does_what_it_says() {
    let (page, offers) =
        (read("docs/stock-policies.md"), tests_folder().join("../examples/offers.json"));
    for (name, _) in haggle_stock::COMPONENTS {
        let section = page
            .split("\n## ")
            .find(|section| section.starts_with(&format!("`{name}`\n")))
            .unwrap();
        let manifest = crate::support::catalog("").stock(name).unwrap().manifest().clone();
        manifest
            .settings
            .keys()
            .chain(manifest.job_keys.keys())
            .for_each(|key| assert_has(section, &format!("`{key}`")));

        let (job, config): (Vec<&str>, Vec<&str>) =
            blocks(section, "toml").into_iter().partition(|block| block.starts_with("# job"));
        let scratch = Scratch::new();
        let job = scratch.write("job.toml", format!("name = 'j'\ncommand = 'c'\n{}", job.concat()));
        let config = scratch.write("haggle.toml", config.concat());
        let out = haggle(&[
            "eval",
            "--offers",
            offers.to_str().unwrap(),
            "--job",
            &job,
            "--config",
            &config,
        ])
        .ok();
        let brief = |line: &str| {
            line.split_whitespace()
                .skip(1)
                .filter(|word| !["web", "j:"].contains(word))
                .collect::<Vec<_>>()
                .join(" ")
                + "\n"
        };
        let rows = out
            .lines()
            .skip(1)
            .take_while(|line| !line.is_empty())
            .filter(|line| !line.contains("no work is waiting"));
        assert_eq!([rows.map(brief).collect::<String>()], blocks(section, "text")[..], "{name}");
    }
}

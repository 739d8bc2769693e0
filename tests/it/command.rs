//! Help, completions and pipes.

use std::process::Stdio;

use crate::support::Bench;

#[test]
fn every_command_has_help_with_an_example_and_completes() {
    let bench = Bench::new();
    let (help, script) = (bench.sh("--help").0, bench.sh("completions bash").0);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(names.len() > 15);
    for name in names.into_iter().chain(["simulate sweeps", "simulate islands"]) {
        assert!(
            bench
                .sh(&format!("{name} --help"))
                .0
                .split("Example:")
                .nth(1)
                .unwrap()
                .contains(&format!("sweeplake {name}")),
            "{name}"
        );
        assert!(script.contains(name.rsplit(' ').next().unwrap()));
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let bench = Bench::small();
    for line in [
        "sql SELECT*FROM(allele_counts) --format csv",
        "export --format vcf",
        "report -q -o -",
        "completions zsh",
        "sql --list",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let done =
            bench.command(&line.split(' ').collect::<Vec<_>>()).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(done.status.success() && !String::from_utf8_lossy(&done.stderr).contains("pipe"), "{line}: {done:?}");
    }
}

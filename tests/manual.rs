//! The examples of the README and the manual. Those in Rust are doc tests of the SDK.

use std::fs;

use crate::support::{Outcome, Place, ROOT, plugin};

/// Each page's name, with the text of each of its code blocks in `language`.
fn blocks(language: &str) -> Vec<(String, String)> {
    let pages =
        fs::read_dir(ROOT.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([ROOT.join("README.md")]);
    let blocks = pages.filter(|page| page.extension().unwrap() == "md").flat_map(|page| {
        let text = fs::read_to_string(&page).unwrap();
        let fenced =
            text.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        fenced.map(|block| (page.display().to_string(), block.to_owned())).collect::<Vec<_>>()
    });
    blocks.collect()
}

/// Has the samples where a checkout has them, and all of their files at its top as well.
fn checkout() -> Place {
    let place = Place::new();
    for sample in
        fs::read_dir(ROOT.join("sample-plugins")).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir())
    {
        let sample_name = sample.file_name().into_string().unwrap();
        if sample.path().join("Cargo.toml").exists() {
            plugin(&sample_name);
        }
        for file in fs::read_dir(sample.path()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
            // Another test may be building the sample just now, and moving a partial file away.
            let (name, Ok(bytes)) = (file.file_name().into_string().unwrap(), fs::read(file.path())) else { continue };
            place.write(&format!("sample-plugins/{sample_name}/{name}"), &bytes).write(&name, &bytes);
        }
    }
    place
}

#[test]
fn every_command_works_as_written() {
    let blocks = blocks("sh");
    assert!(blocks.len() >= 2);
    for (page, block) in blocks {
        let place = checkout();
        for line in block.lines() {
            let outcome = place.typed(line.split_once("batchbox ").unwrap().1);
            assert_eq!(outcome.code, Some(0), "{page}: {line}: {}", outcome.stderr);
        }
    }
}

/// A line's words, less the times and digests, which differ from run to run.
fn words(line: &str) -> Vec<&str> {
    let is_time = |word: &str| word.strip_suffix('s').is_some_and(|number| number.parse::<f64>().is_ok());
    line.split_whitespace().filter(|word| !is_time(word) && !word.starts_with("sha256:")).collect()
}

#[test]
fn the_tutorial_goes_as_written() {
    let (place, mut folder, mut printed, mut shown) = (Place::with_repository(None), "", String::new(), 0);
    let blocks: Vec<_> = blocks("text").into_iter().filter(|(page, _)| page.ends_with("tutorial.md")).collect();
    let run = |line: &str, folder: &str| {
        let Outcome { code, stdout, stderr, .. } = Outcome::of(place.command(line).current_dir(place.path(folder)));
        (code, (stdout + &stderr).replace(&format!("{}/", place.path("first").display()), ""))
    };
    for (_, block) in &blocks {
        let edit = |old: &str, new: &str| _ = place.edit("first/job.toml", old, new);
        if block.contains("chunk-sise") {
            edit("chunk-size", "chunk-sise");
            printed = run("check job.toml", folder).1;
            edit("chunk-sise", "chunk-size");
        } else if block.starts_with("[[step]]") {
            edit("[[step]]\nname = \"settle\"\n", block);
            continue;
        } else if block.starts_with("[[step.processor]]") {
            edit("[step.writer]", &format!("{block}[step.writer]"));
            assert_eq!(run("run job.toml output=fees.csv", folder).0, Some(0));
            continue;
        }
        for line in block.lines().filter(|&line| !line.is_empty() && line != "…") {
            if let Some(command) = line.strip_prefix("$ batchbox ") {
                printed = run(command, folder).1;
            } else if let Some(command) = line.strip_prefix("batchbox ") {
                assert!(matches!(run(command, folder), (Some(0), _)), "{line}");
            } else if let Some(name) = line.strip_prefix("cd ") {
                folder = name;
            } else {
                assert!(printed.lines().any(|found| words(found) == words(line)), "{line}\n{printed}");
                shown += 1;
            }
        }
    }
    assert!(shown > 30 && place.read("first/fees.csv").contains("120.00,EUR,1.80"));
    assert!(
        ["strict", "parts"]
            .iter()
            .all(|name| place.read(&format!("first/{name}.csv")) == place.read("first/settled.csv"))
    );
}

#[test]
fn every_job_runs_as_written() {
    let jobs: Vec<_> = blocks("toml").into_iter().filter(|(_, block)| block.starts_with("name =")).collect();
    assert!(jobs.len() >= 4);
    for (page, job) in jobs {
        for postgres in [false, true].into_iter().filter(|&postgres| !postgres || job.contains("database =")) {
            let (place, ledger) = checkout().with_ledger(postgres, "");
            if job.contains("database =") {
                place.json("run sample-plugins/load/job.toml").completes();
            }
            let outcome = place.write("job.toml", &job).run();
            assert_eq!(outcome.code, Some(0), "{page}: {job}: {}", outcome.stderr);
            if page.ends_with("table-partitions.md") {
                let last = outcome.json["steps"].as_array().unwrap().last().unwrap();
                assert!(last["partitions"].as_array().unwrap().len() > 1 && last["read"] == 6, "{job}: {last}");
                assert_eq!(
                    ledger.run("SELECT round(balance * 100) FROM accounts WHERE id IN (1, 6) ORDER BY id"),
                    "1250125 365036"
                );
            }
        }
    }
}

#[test]
fn every_plugin_is_a_part_of_its_template() {
    for (language, file) in [("go", "go/plugin.go"), ("js", "js/plugin.js"), ("python", "python/plugin.py")] {
        let (template, blocks) =
            (fs::read_to_string(ROOT.join("guest-sdk/templates").join(file)).unwrap(), blocks(language));
        assert!(!blocks.is_empty() && blocks.iter().all(|(_, block)| template.contains(block)), "{language}");
    }
}

#[test]
fn the_schema_takes_every_job_and_no_misspelt_key() {
    let schema = jsonschema::validator_for(&Place::new().json("schema").exits(0).json).unwrap();
    let faults = |job: &str| {
        let job: serde_json::Value = toml::from_str(job).unwrap();
        schema.iter_errors(&job).map(|fault| fault.to_string()).collect::<Vec<_>>()
    };
    let samples = glob::glob(ROOT.join("sample-plugins/*/job.toml").to_str().unwrap()).unwrap();
    let samples = samples.map(|path| fs::read_to_string(path.unwrap()).unwrap());
    for job in blocks("toml").into_iter().map(|(_, job)| job).filter(|job| job.starts_with("name =")).chain(samples) {
        assert_eq!(faults(&job), [""; 0], "{job}");
        assert!(
            !job.contains("[[step]]") || !faults(&job.replace("[[step]]", "[[step]]\nchunksize = 1")).is_empty(),
            "{job}"
        );
    }
}

#[test]
fn init_writes_a_job_that_runs_and_replaces_nothing() {
    let place = Place::new();
    place.typed("init").exits(0).prints("batchbox run job.toml");
    place.run().completes().has("/steps/0/skipped", 1);
    place.write("job.toml", "mine").json("init").refuses("exists already");
    assert_eq!(place.read("job.toml"), "mine");
    place.typed("completions bash").exits(0).prints("restart");
    place.typed("man pages").exits(0);
    assert!(place.read("pages/batchbox.1").contains("Exit codes"));
}

//! How a command ended.

use std::process::{Command, Output};

use serde_json::Value;

#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null unless stdout is one JSON document.
    pub json: Value,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        Self { code: output.status.code(), json: serde_json::from_str(&stdout).unwrap_or_default(), stdout, stderr }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn completes(self) -> Self {
        self.exits(0)
    }

    /// Ends as FAILED, with `text` in its message.
    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        self.exits(1).says(text)
    }

    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        self.exits(2).says(text)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} in:\n{}", self.stdout);
        self
    }

    /// Read, written, filtered and skipped by the first step of this execution.
    #[track_caller]
    pub fn counts(self, expected: [i64; 4]) -> Self {
        assert_eq!(counts(&self.json["steps"][0]), expected);
        self
    }

    /// The same, over all executions of the instance.
    #[track_caller]
    pub fn totals(self, expected: [i64; 4]) -> Self {
        assert_eq!(counts(&self.json["totals"][0]), expected);
        self
    }

    /// Each step that began, as `name:EXIT_STATUS`.
    #[track_caller]
    pub fn steps(self, expected: &str) -> Self {
        let text =
            |step: &Value| format!("{}:{}", step["name"].as_str().unwrap(), step["exit_status"].as_str().unwrap());
        assert_eq!(self.json["steps"].as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" "), expected);
        self
    }

    #[track_caller]
    pub fn has(self, pointer: &str, expected: impl Into<Value>) -> Self {
        assert_eq!(self.json.pointer(pointer), Some(&expected.into()), "at {pointer} of {}", self.stdout);
        self
    }

    #[track_caller]
    pub fn number(&self, pointer: &str) -> i64 {
        self.json.pointer(pointer).and_then(Value::as_i64).unwrap()
    }
}

fn counts(step: &Value) -> [i64; 4] {
    ["read", "written", "filtered", "skipped"].map(|count| step[count].as_i64().unwrap())
}

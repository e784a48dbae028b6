//! Jakarta Batch job XML.

use serde_json::{Value, json};

use crate::support::{Outcome, Place, all_but, plugin};

fn xml(inside: &str) -> String {
    format!(
        "<?xml version=\"1.0\"?>\n<job id=\"j\" xmlns=\"https://jakarta.ee/xml/ns/jakartaee\" version=\"2.0\">\n{inside}\n</job>\n"
    )
}

fn properties(pairs: &[(&str, &str)]) -> String {
    format!(
        "<properties>{}</properties>",
        pairs.iter().map(|(name, value)| format!("<property name={name:?} value={value:?}/>")).collect::<String>()
    )
}

fn step(attributes: &str, then: &str, inside: &str) -> String {
    format!("<step {attributes}><batchlet ref=\"probe\">{}</batchlet>{inside}</step>\n", properties(&[("then", then)]))
}

/// Runs the XML as it is and as it imports, which must come to the same.
fn run(inside: &str, parameters: &str) -> (Place, Outcome) {
    let place = Place::new();
    ["probe", "pure"]
        .iter()
        .for_each(|name| _ = place.write(&format!("{name}.wasm"), std::fs::read(plugin(name)).unwrap()));
    place.write("job.toml", place.write("job.xml", xml(inside)).typed("import job.xml").exits(0).stdout);
    let imported = place.json(&format!("run job.toml {parameters} --repository sqlite:other.db"));
    let direct = place.json(&format!("run job.xml {parameters}"));
    let gist = |outcome: &Outcome| {
        let mut steps: Vec<_> = outcome.json["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| json!([step["name"], step["exit_status"], step["commits"]]).to_string())
            .collect();
        steps.sort();
        (outcome.code, outcome.json["exit_status"].clone(), steps)
    };
    assert_eq!(gist(&imported), gist(&direct));
    (place, direct)
}

fn imported(inside: &str) -> (Value, String) {
    let outcome = Place::new().write("job.xml", xml(inside)).typed("import job.xml").exits(0);
    (toml::from_str(&outcome.stdout).unwrap(), outcome.stderr)
}

#[test]
fn rule_38_a_step_with_no_next_ends_its_flow() {
    let flow = format!("<flow id=\"f\" next=\"c\">{}{}</flow>", step("id=\"a\"", "A", ""), step("id=\"b\"", "B", ""));
    run(&format!("{flow}{}{}", step("id=\"c\"", "C", ""), step("id=\"d\"", "D", "")), "")
        .1
        .completes()
        .steps("a:A c:C");
}

#[test]
fn rule_38_splits_decisions_transitions_and_listeners_keep_their_meaning() {
    let flows: String = ["a", "b"]
        .map(|name| format!("<flow id=\"f{name}\">{}</flow>", step(&format!("id={name:?}"), "OK", "")))
        .concat();
    let decision = r##"<decision id="d" ref="probe"><fail on="#{jobParameters['bad']}"/><stop on="a=*" exit-status="WAIT" restart="c"/></decision>"##;
    let listener =
        format!("<listeners><listener ref=\"probe\">{}</listener></listeners>", properties(&[("says", "HEARD")]));
    let job = format!(
        "<split id=\"s\" next=\"d\">{flows}</split>{decision}{}",
        step("id=\"c\" start-limit=\"0\"", "OK", &format!("{listener}<end on=\"HEARD\" exit-status=\"DONE\"/>"))
    );
    let (place, stopped) = run(&job, "");
    stopped.exits(3).has("/exit_status", "WAIT");
    place.json("restart 1 bad=other").completes().steps("c:HEARD").has("/exit_status", "DONE");
    run(&job, "bad=a*").1.exits(1);
}

#[test]
fn rule_38_a_chunk_has_ten_items_and_classes_are_error_kinds() {
    let job = format!(
        r##"<step id="s"><chunk skip-limit="#{{jobParameters['limit']}}">
        <reader ref="csv">{}</reader><processor ref="pure">{}</processor><writer ref="csv">{}</writer>
        <skippable-exception-classes><include class="java.lang.Exception"/><exclude class="com.acme.Fatal"/></skippable-exception-classes>
        </chunk></step>"##,
        properties(&[("input", "in.csv")]),
        properties(&[("fail", "[5, 6]"), ("kind", "com.acme.#{jobParameters['class']}")]),
        properties(&[("output", "out.csv")])
    );
    let (place, done) = run(&job, "class=Minor");
    done.completes().counts([100, 98, 0, 2]).has("/steps/0/commits", 10);
    assert_eq!(place.read("out.csv"), all_but(&[5, 6]));
    run(&job, "class=Fatal").1.fails("[com.acme.Fatal]");
    run(&job, "class=Minor limit=1").1.fails("the skip limit of 1");
}

#[test]
fn rule_38_expressions_may_stand_in_any_attribute() {
    let shared = properties(&[("next", "b"), ("given", "#{jobParameters['x']}"), ("shadowed", "job")]);
    for (text, parameters, expected) in [
        ("#{jobParameters['x']}?:no;-#{jobParameters['y']}?:#{jobProperties['next']};.txt", "x=1", "1-b.txt"),
        ("#{jobProperties['given']}?:a}b$;#{jobProperties['none']}?:c}d;", "", "a}b$c}d"),
        ("#{jobProperties['given']}?:unused;#{jobProperties['shadowed']}", "x=1", "1step"),
        ("what?:not; $#{jobParameters['x']} ?:nor; ${x} $$", "x=1", "what?:not; $1 ?:nor; ${x} $$"),
        ("a#{systemProperties['file.separator']}&amp;#{partitionPlan['p']}", "", "a/&"),
    ] {
        let first = step("id=\"a\" next=\"#{jobProperties['next']}\"", text, &properties(&[("shadowed", "step")]));
        run(&format!("{shared}{first}{}", step("id=\"b\"", "OK", "")), parameters)
            .1
            .steps(&format!("a:{expected} b:OK"));
    }
}

#[test]
fn rule_38_a_plan_gives_each_partition_its_properties() {
    let plan = format!(
        "<plan partitions=\"3\">{}</plan>",
        properties(&[("then", "fail")]).replace("<properties>", "<properties partition=\"1\">")
    );
    let job = step(
        "id=\"a\"",
        "#{partitionPlan['then']}?:OK;",
        &format!("<partition>{plan}<reducer ref=\"probe\"/></partition>"),
    );
    run(&job, "").1.fails("partition 1:").steps("a:0C1F2C");
    assert_eq!(imported(&job).0["step"][0]["threads"], 3);
}

#[test]
fn rule_38_limits_policies_and_mappers_become_their_keys() {
    let (job, _) = imported(
        r#"<step id="a" next="b" start-limit="3" allow-start-if-complete="true">
        <chunk item-count="7" time-limit="15" retry-limit="2"><reader ref="r"/><writer ref="w"/>
        <retryable-exception-classes><include class="x.Busy"/></retryable-exception-classes></chunk></step>
        <step id="b"><chunk checkpoint-policy="custom"><reader ref="r"/><writer ref="w"/><checkpoint-algorithm ref="c"/></chunk>
        <partition><mapper ref="m"/></partition></step>"#,
    );
    let [reader, writer] = ["r", "w"].map(|name| json!({ "plugin": name }));
    let expected = json!([
        {"name": "a", "next": "b", "start-limit": 3, "allow-start-if-complete": true, "reader": reader, "writer": writer,
            "chunk-size": 7, "chunk-time": "15s", "retry": {"on": ["x.Busy"], "limit": 2}},
        {"name": "b", "reader": reader, "writer": writer, "checkpoint-policy": {"plugin": "c"}, "partitions": {"partitioner": {"plugin": "m"}}},
    ]);
    assert_eq!(job["step"], expected);
}

#[test]
fn rule_39_what_has_no_equivalent_is_named_with_its_line() {
    let (_, warnings) = imported(
        r##"<properties><property name="unused" value="#{systemProperties['user.home']}"/></properties>
        <step id="a"><chunk><reader ref="r"/><writer ref="w"/>
        <no-rollback-exception-classes><include class="x.Y"/></no-rollback-exception-classes></chunk>
        <partition><plan partitions="2"/><collector ref="c"/>
        <analyzer ref="a"/></partition></step>
        <split id="s"><flow id="f" next="a"><step id="b"><batchlet ref="x"/></step></flow></split>"##,
    );
    for warning in [
        ":3: nothing refers to the property `unused`",
        ":3: there are no system properties",
        ":5: a retry always rolls back",
        ":6: <collector> is left out",
        ":7: <analyzer> is left out",
        ":8: a flow in a split",
    ] {
        assert!(warnings.contains(&format!("warning: job.xml{warning}")), "{warning} in {warnings}");
    }
}

#[test]
fn a_wrong_job_is_refused_with_its_line_and_reason() {
    let (a, b) = (step("id=\"a\" next=\"b\"", "", ""), step("id=\"b\"", "", ""));
    for (text, line, reason) in [
        (xml(&a), 3, "there is no `b` to go to"),
        (xml(&format!("{b}<flow id=\"f\">\n{a}</flow>")), 5, "`b` lies in another scope"),
        (xml(&format!("<decision id=\"d\" ref=\"x\"/>{b}")), 3, "cannot come first"),
        (xml(&format!("{b}{b}")), 4, "there is a step named `b` already"),
        (xml("<step id=\"a\" nxet=\"b\"/>"), 3, "<step> has no attribute `nxet`"),
        (xml("<step id=\"a\">\n<tasklet/></step>"), 4, "<tasklet> cannot stand in <step>"),
        (xml("<step id=\"a\"><chunk/></step>"), 3, "<chunk> needs a <reader>"),
        (xml("<step id=\"a\">"), 4, "</step>"),
        (xml(&"<flow id=\"f\">".repeat(100_000)), 3, "nest 64 deep"),
        ("<!-- nothing -->".to_owned(), 1, "there is no <job>"),
        ("<beans/>".to_owned(), 1, "expected <job>"),
    ] {
        let place = Place::new();
        for verb in ["import", "check"] {
            place
                .write("job.xml", &text)
                .typed(&format!("{verb} job.xml"))
                .refuses(reason)
                .says(&format!("job.xml:{line}:"));
        }
    }
}

#[test]
fn rule_38_an_exception_that_is_retryable_and_skippable_is_skipped_after_one_retry() {
    let run_with_skippable = |class: &str| {
        let reader = properties(&[("input", "in.csv")]);
        let processor = properties(&[("fail", "[35]")]);
        let writer = properties(&[("output", "out.csv")]);
        let step = format!(
            r#"<step id="a"><chunk retry-limit="3"><reader ref="csv">{reader}</reader>
            <processor ref="pure">{processor}</processor><writer ref="csv">{writer}</writer>
            <skippable-exception-classes><include class="{class}"/></skippable-exception-classes>
            <retryable-exception-classes><include class="java.lang.Exception"/></retryable-exception-classes>
            </chunk></step>"#
        );
        run(&step, "")
    };
    let (place, outcome) = run_with_skippable("java.lang.Exception");
    outcome.completes().counts([100, 99, 0, 1]).has("/steps/0/rollbacks", 1);
    assert_eq!(place.read("out.csv"), all_but(&[35]));
    // An error that cannot be skipped gets all three retries, and the fourth rollback fails the step.
    run_with_skippable("x.Other").1.fails("35 will not do").has("/steps/0/rollbacks", 4);
}

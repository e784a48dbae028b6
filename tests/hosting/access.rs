//! Tokens, roles, and bad requests.

use serde_json::{Value, json};

use crate::support::Hosting;

/// All that `acme` has, as its admin sees it, with what is in its folder.
fn everything(hosting: &Hosting) -> Vec<String> {
    let paths = ["executions", "jobs/hush", "plugins", "files", "files/hush.csv", "schedules", "tokens", "audit"];
    let tenants = hosting.place.json("tenant list").stdout;
    paths.iter().map(|path| hosting.api(&hosting.token, &format!("GET /api/{path}"), "").1).chain([tenants]).collect()
}

/// `acme` has one of everything, with `hush` in its name.
fn furnished() -> (Hosting, String) {
    let hosting = Hosting::new("");
    hosting
        .place
        .stamp('h')
        .write("bad.csv", "id\nhush\nx\n")
        .step("skip = { limit = 1 }\nprocessor = { plugin = \"stamp\" }");
    hosting.place.edit("job.toml", "\"test\"", "\"hush\"").edit("job.toml", "in.csv", "hush.csv");
    let steps = [
        "plugin push stamp-h.wasm",
        "file put bad.csv hush.csv",
        "job publish job.toml",
        "schedule set hush hush --cron '0 0 29 2 *'",
    ];
    steps.iter().for_each(|line| _ = hosting.json(line).exits(0));
    hosting.json("run hush").exits(1);
    let token = hosting.json("token create --label hush").json["id"].as_str().unwrap().to_owned();
    (hosting, token)
}

/// Each route of the document, aimed at what `acme` has, with a body that it would take.
fn routes(hosting: &Hosting, token: &str) -> Vec<(String, String)> {
    let document: Value = serde_json::from_str(&hosting.request("GET /openapi.json", &[], "").1).unwrap();
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let body = match path.rsplit('/').next().unwrap() {
            "jobs" => {
                json!({ "text": "name = \"other\"\n[[step]]\nname = \"a\"\nreader = { plugin = \"csv\", input = \"in.csv\" }" })
            }
            "executions" | "check" | "preview" => json!({ "job": "hush" }),
            "swap" => json!({ "plugin": "stamp@h" }),
            "purge" => json!({ "older_than": "0s" }),
            "tokens" => json!({ "role": "admin" }),
            "tenants" => json!({ "name": "more" }),
            _ if path.contains("schedules") => json!({ "job": "hush", "cron": "0 0 1 1 *" }),
            _ if path.contains("tenants") => json!({ "running": 9 }),
            _ => json!({}),
        };
        let path = path.replace("tokens/{id}", &format!("tokens/{token}")).replace("tenants/{name}", "tenants/acme");
        let path = path
            .replace("{id}", "1")
            .replace("{name}", "hush")
            .replace("{path}", "hush.csv")
            .replace("{reference}", "stamp@h");
        for method in methods.as_object().unwrap().keys() {
            let has_body = !["get", "delete"].contains(&method.as_str());
            routes.push((
                format!("{} {path}", method.to_uppercase()),
                if has_body { body.to_string() } else { String::new() },
            ));
        }
    }
    assert!(routes.len() >= 39);
    routes
}

#[test]
fn no_route_leaks_or_changes_anything_without_the_right_token() {
    let (hosting, token) = furnished();
    let (viewer, other) = (hosting.token_for("--tenant acme --role viewer"), hosting.tenant("other", ""));
    let revoked = hosting.json("token create").json;
    hosting.json(&format!("token revoke {}", revoked["id"].as_str().unwrap())).exits(0);
    let before = everything(&hosting);
    let console =
        ["GET /", "GET /console/app.js", "GET /nothing", "PUT /healthz"].map(|line| (line.to_owned(), String::new()));
    for (line, body) in routes(&hosting, &token).iter().chain(&console) {
        assert_eq!(hosting.request(line, &[], body).0, 401, "{line}");
        assert_eq!(hosting.api(revoked["secret"].as_str().unwrap(), line, body).0, 401, "{line}");
    }
    for (line, body) in routes(&hosting, &token) {
        let is_admins = ["audit", "tokens", "tenants", "metrics", "workers"].iter().any(|part| line.contains(part));
        let expected = if line.starts_with("GET") && !is_admins { 200 } else { 403 };
        assert_eq!(hosting.api(&viewer, &line, &body).0, expected, "{line}");

        let posing = [("authorization", &*format!("Bearer {other}")), ("batchbox-tenant", "acme")];
        assert_eq!(hosting.request(&line, &posing, &body).0, 403, "{line}");
        let (status, answer) = hosting.api(&other, &line, &body);
        let names_ours =
            line.contains("/1") || line.contains("hush") || line.contains("stamp") || line.contains(&token);
        // It may have a file of that name itself.
        assert!(status >= 400 || !names_ours || line.contains("/files/"), "{line}: {answer}");
        assert!(
            status < 500
                && (status >= 400 || line.contains("/files") || line.contains("audit") || !answer.contains("hush")),
            "{line}: {answer}"
        );
        assert!(!answer.contains("acme") && !answer.contains("id\nhush"), "{line}: {answer}");
    }
    assert_eq!(everything(&hosting), before);
    assert_eq!(hosting.request("GET /healthz", &[], ""), (200, "ok\n".to_owned()));
    let tokens = if hosting.place.repository.is_some() { "batchbox_repository.token" } else { "token" };
    assert!(!hosting.place.history().run(&format!("SELECT hash || id || label FROM {tokens}")).contains(&viewer[4..]));
}

#[test]
fn a_request_from_another_site_is_refused() {
    let (hosting, token) = furnished();
    let (before, cookie) = (everything(&hosting), format!("batchbox={}", hosting.token));
    let form = ("POST /".to_owned(), format!("token={}", hosting.token));
    for (line, body) in routes(&hosting, &token).into_iter().chain([form]).filter(|(line, _)| !line.starts_with("GET"))
    {
        for sign in [("origin", "http://127.0.0.1:1"), ("origin", "null"), ("sec-fetch-site", "same-site")] {
            assert_eq!(hosting.request(&line, &[("cookie", &cookie), sign], &body).0, 403, "{line}");
        }
    }
    assert_eq!(everything(&hosting), before);
    assert_eq!(
        hosting.request("POST /api/check", &[("cookie", &cookie), ("origin", &hosting.url)], r#"{"job": "hush"}"#).0,
        200
    );
}

#[test]
fn a_bad_request_gets_its_cause_and_changes_nothing() {
    let (hosting, token) = furnished();
    let before = everything(&hosting);
    let takes_json = |line: &str| {
        !["GET", "DELETE", "/files", "/stop", "/abandon", "/default", "/tenants"].iter().any(|part| line.contains(part))
    };
    for (line, _) in routes(&hosting, &token).into_iter().filter(|(line, _)| takes_json(line)) {
        for body in ["{", "[1]", r#"{"jobb": 1}"#, r#"{"job": "\u0000"}"#, &"[".repeat(10_000)] {
            let (status, answer) = hosting.api(&hosting.token, &line, body);
            assert!(status == 400 && answer.contains("\"error\""), "{line} {body:.20}: {status} {answer}");
        }
    }
    for (line, body, status, cause) in [
        ("GET /api/executions/x", "", 400, "not the number of an execution"),
        ("GET /api/executions/99", "", 404, "there is no execution 99"),
        ("GET /api/executions?limit=-1", "", 400, "limit"),
        ("GET /api/jobs/a%00", "", 400, "NUL"),
        ("POST /api/executions", r#"{"job": "hush", "parameters": {"a": []}}"#, 400, "`a` must be text"),
        ("POST /api/executions/1/stop", "", 400, "it is FAILED"),
        ("PUT /api/schedules/a", r#"{"job": "hush", "cron": "61 * * * *"}"#, 400, "not a cron pattern"),
        ("PUT /api/schedules/a", r#"{"job": "hush", "cron": "0 0 30 2 *"}"#, 400, "no time to come"),
        ("PUT /api/schedules/a", r#"{"job": "hush", "cron": "* * * * *", "zone": "Mars"}"#, 400, "not a time zone"),
        ("DELETE /api/jobs/hush", "", 400, "the schedule hush runs hush"),
        ("PUT /api/files/hush.csv/a", "x", 400, "cannot write hush.csv/a"),
        ("GET /api/files/none", "", 404, "there is no file none"),
    ] {
        let answer = hosting.api(&hosting.token, line, body);
        assert!(answer.0 == status && answer.1.contains(cause), "{line}: {answer:?}");
    }
    assert_eq!(everything(&hosting), before);
}

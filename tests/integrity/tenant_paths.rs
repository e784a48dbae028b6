//! A tenant's paths are relative wherever they are produced, and its data is returned unaltered.

use crate::support::{Hosting, Place, Web};

#[test]
fn no_path_of_the_server_reaches_a_tenants_requests_files_or_history() {
    let web = Web::start(|_| "200 OK".to_owned());
    let directory = Place::new();
    directory.write("batchbox.toml", format!("tenants.acme.http = [{:?}]", web.origin));
    let hosting = Hosting::at(directory, "", "");
    let tenant_directory = hosting.place.path(".batchbox/tenants/acme").display().to_string();
    hosting.place.write("bad.csv", format!("id,path\nx,{tenant_directory}/a.pdf\n")).job(&format!(
        r#"name = "test"
        parameters = {{ file = {{ type = "path", default = "bad.csv" }} }}
        [[step]]
        name = "skip"
        reader = {{ plugin = "csv", input = "${{file}}", types = {{ id = "int" }} }}
        skip = {{ limit = 1, rejects = "rejects.jsonl" }}
        [[step]]
        name = "fail"
        reader = {{ plugin = "csv", input = "missing/a.csv" }}
        [[step]]
        name = "notify"
        always = true
        batchlet = {{ plugin = "http", http = "{0}", url = "{0}", json = {{ text = "${{file}}: ${{steps.fail.error}}" }} }}"#,
        web.origin
    ));
    hosting.json("file put bad.csv bad.csv").exits(0);
    let outcome = hosting.json("run job.toml").fails("cannot read missing/a.csv");
    assert!(web.requests()[0].contains("\"bad.csv: cannot read missing/a.csv"), "{:?}", web.requests());
    assert!(hosting.file("rejects.jsonl").contains(r#""source":"bad.csv line 2""#));
    assert!(!(outcome.stdout + &hosting.json("logs 1").stdout).contains(&tenant_directory));
    hosting.json("rejects 1").has("/0/content/path", format!("{tenant_directory}/a.pdf"));
}

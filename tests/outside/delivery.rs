//! Which responses count as a delivery.

use super::{run, upload};
use crate::support::{Place, Web};

#[test]
fn a_redirect_to_a_login_page_is_no_delivery_unless_it_is_accepted() {
    let web = Web::start_at("127.0.0.1", |_, request| {
        let is_login = request.starts_with("GET /login");
        Web::build_reply(if is_login { "200 OK" } else { "303 See Other\r\nlocation: /login?session=1" }, "")
    });
    let place = Place::new();
    for method in ["POST", "PUT", "GET"] {
        place.step(&upload(&web, &format!(r#"input = "in.csv", move = true, method = "{method}""#)));
        run(&place, "--new")
            .fails("answered 303 with a redirect to /login; if that confirms the delivery, set `accept");
        assert!(place.has("in.csv"), "{method}");
    }
    place.step(&upload(&web, r#"input = "in.csv", move = true, accept = [303]"#));
    run(&place, "--new").completes().has("/steps/0/published/code", 303);
    assert!(!place.has("in.csv"));
    assert_eq!(web.requests().len(), 4);
}

#[test]
fn any_plugin_sees_the_303_of_its_post_and_a_download_follows_it() {
    let web = Web::start_at("127.0.0.1", |_, request| {
        let is_target = request.starts_with("GET /target");
        Web::build_reply(if is_target { "200 OK" } else { "303 See Other\r\nlocation: /target" }, request.to_owned())
    });
    let place = Place::new();
    place.step(&format!(r#"processor = {{ plugin = "@caller", http = "{0}", url = "{0}" }}"#, web.origin));
    run(&place, "").fails("303");
    run(place.step(&upload(&web, r#"output = "download""#)), "--new").completes();
    assert!(place.read("download").starts_with("GET /target "));
}

#[test]
fn any_method_is_sent_and_an_informational_response_is_passed_over() {
    let web = Web::start(|_| "103 Early Hints\r\nlink: </a>\r\n\r\nHTTP/1.1 201 Created".to_owned());
    let place = Place::new();
    for method in ["MKCOL", "DELETE"] {
        place.step(&upload(&web, &format!("method = {method:?}")));
        run(&place, "--new").completes().has("/steps/0/published/code", 201);
        assert!(web.requests().last().unwrap().starts_with(method));
    }
}

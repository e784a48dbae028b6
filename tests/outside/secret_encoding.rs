//! A secret is encoded for its position in a request, and masked in every encoding.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::support::{Outcome, Place, Web};

const SECRET: &str = "a+b #c&d=e/f?%41\\\"<é🥞@:z";

/// Runs the `http` plugin with `SECRET` as the secret `k`. `ORIGIN` and `HOST` in `settings` stand for the server.
fn send_request(place: &Place, web: &Web, settings: &str) -> Outcome {
    let settings = settings.replace("ORIGIN", &web.origin).replace("HOST", web.origin.trim_prefix("http://"));
    let grants = format!(r#"http = "{}", secrets = ["k", "webhook", "signature"]"#, web.origin);
    place.step(&format!(r#"batchlet = {{ plugin = "http", {grants}, {settings} }}"#));
    Outcome::of(place.command("run job.toml --json --new").envs([
        ("no_proxy", "*"),
        ("BATCHBOX_SECRET_K", SECRET),
        ("BATCHBOX_SECRET_WEBHOOK", &format!("{}/hook?t=a%2Bb", web.origin)),
        ("BATCHBOX_SECRET_SIGNATURE", "v=1&sig=a%2Bb"),
    ]))
}

fn parse_form(text: &str) -> Value {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

#[test]
fn the_server_decodes_a_secret_to_its_value() {
    let place = Place::new();
    let web = Web::start(|_| "200 OK".to_owned());
    let capture_request = |settings: &str| {
        send_request(&place, &web, settings).completes();
        web.requests().pop().unwrap()
    };
    let capture_body = |settings: &str| {
        capture_request(&format!("url = 'ORIGIN', {settings}")).split_once("\r\n\r\n").unwrap().1.to_owned()
    };

    let request =
        capture_request("url = 'http://u:{secret.k}@HOST/p/{secret.k}?a={secret.k}#top', query = { b = '{secret.k}' }");
    let (path, query) = request.split(' ').nth(1).unwrap().split_once('?').unwrap();
    assert_eq!(percent_decode_str(path).decode_utf8().unwrap(), format!("/p/{SECRET}"));
    assert_eq!(parse_form(query), json!({ "a": SECRET, "b": SECRET }));
    assert!(request.contains(&format!("authorization: Basic {}\r", BASE64_STANDARD.encode(format!("u:{SECRET}")))));

    for settings in [
        "form = { a = '{secret.k}' }",
        "body = 'a={secret.k}', headers = { Content-Type = 'application/x-www-form-urlencoded' }",
    ] {
        assert_eq!(parse_form(&capture_body(settings)), json!({ "a": SECRET }));
    }
    for settings in [
        "json = { a = ['{secret.k}', 1] }",
        r#"body = '{"a": ["{secret.k}", 1]}', headers = { Content-Type = 'application/json; charset=utf-8' }"#,
    ] {
        assert_eq!(serde_json::from_str::<Value>(&capture_body(settings)).unwrap(), json!({ "a": [SECRET, 1] }));
    }
    let xml = capture_body("body = '<a>{secret.k}</a>', headers = { Content-Type = 'text/xml' }");
    assert!(xml.matches('<').count() == 2 && quick_xml::escape::unescape(&xml).unwrap() == format!("<a>{SECRET}</a>"));

    // A secret that is a whole URL or a whole query string is already encoded.
    assert!(
        capture_request("url = '{secret.webhook}&{secret.signature}'").starts_with("GET /hook?t=a%2Bb&v=1&sig=a%2Bb ")
    );
}

#[test]
fn an_echo_of_the_request_shows_no_secret() {
    let place = Place::new();
    let web = Web::start_at("127.0.0.1", |_, request| {
        let target = request.split(' ').nth(1).unwrap();
        Web::build_reply("400 Bad Request", format!("{target} {}.", request.split_once("\r\n\r\n").unwrap().1))
    });
    for (settings, expected) in [
        (
            "url = 'ORIGIN/{secret.k}?a={secret.k}', form = { b = '{secret.k}' }",
            "/[secret k]?a=[secret k] b=[secret k].",
        ),
        ("url = 'ORIGIN', json = ['{secret.k}']", r#"/ ["[secret k]"]."#),
        ("url = 'ORIGIN', body = '<a>{secret.k}', headers = { Content-Type = 'text/xml' }", "/ <a>[secret k]."),
    ] {
        send_request(&place, &web, settings).fails(expected);
    }
}

#[test]
fn a_secret_is_masked_as_python_encodes_it_and_line_by_line() {
    const SCRIPT: &str = "import html, json, os, urllib.parse as p
s = os.environ['VALUE']
for text in [p.quote(s), p.quote_plus(s), p.quote(s).lower(), json.dumps(s)[1:-1], html.escape(s)]: print(text)
print(p.quote(s).replace('/', r'\\/'))
print(os.environ['LINES_VALUE'])";
    const LINES: &str = "first line of a key\nsecond line of a key";
    let place = Place::new();
    place.write("encode.py", SCRIPT);
    place.write(
        "batchbox.toml",
        format!(
            "commands = {{ encode = {} }}",
            json!([
                "env",
                format!("VALUE={SECRET}"),
                format!("LINES_VALUE={LINES}"),
                "python3",
                "-X",
                "utf8",
                "encode.py"
            ])
        ),
    );
    place.step(r#"batchlet = { plugin = "command", commands = "encode", command = "encode", secrets = ["k", "pem"] }"#);
    Outcome::of(place.command("run job.toml").env("BATCHBOX_SECRET_K", SECRET).env("BATCHBOX_SECRET_PEM", LINES))
        .completes();
    assert_eq!(place.logged(1), [&["[secret k]"; 6][..], &["[secret pem]"; 2]].concat());
}

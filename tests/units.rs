//! The modules of the host that have unit tests.
#![expect(dead_code, reason = "the rest of each serves the host")]

#[path = "../host/src/operator/calendar.rs"]
mod calendar;
#[path = "../host/src/engine/order/keys.rs"]
mod keys;

#[test]
fn no_unit_test_of_the_host_is_left_out() {
    let root = &crate::support::ROOT;
    for file in glob::glob(root.join("host/src/**/*.rs").to_str().unwrap()).unwrap().flatten() {
        let has_tests = std::fs::read_to_string(&file).unwrap().contains("test]");
        let path = file.strip_prefix(&**root).unwrap().to_str().unwrap();
        assert_eq!(has_tests, include_str!("units.rs").contains(path), "{path}");
    }
}

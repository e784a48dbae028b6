//! Selects the proxy for a URL from the environment, by the rules of curl.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

/// Curl uses this port for an HTTP proxy whose URL has none.
const DEFAULT_HTTP_PROXY_PORT: u16 = 1080;

struct Variable {
    name: &'static str,
    value: String,
}

/// Returns `None` if `url` is reached directly. An invalid proxy URL is an error, so that the proxy is not bypassed.
pub fn find_proxy(url: &Url) -> Result<Option<Proxy>> {
    let no_proxy = read_first_variable(&["no_proxy", "NO_PROXY"]);
    if no_proxy.zip(url.host()).is_some_and(|(no_proxy, host)| is_excluded(&host, &no_proxy.value)) {
        return Ok(None);
    }
    // `HTTP_PROXY` is ignored, because under CGI a request's `Proxy` header sets it.
    let names: &[_] = match url.scheme() {
        "https" => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    };
    let Some(Variable { name, value }) = read_first_variable(names) else { return Ok(None) };
    // The value may hold a password, so the message omits it.
    let proxy = parse_proxy(&value).ok().with_context(|| {
        format!("the variable `{name}` is not a proxy URL such as http://HOST:PORT or socks5h://HOST:PORT")
    })?;
    Ok(Some(proxy))
}

/// Returns the first of `names` that is set and not empty.
fn read_first_variable(names: &[&'static str]) -> Option<Variable> {
    names.iter().find_map(|&name| {
        let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
        Some(Variable { name, value: value.to_string_lossy().into_owned() })
    })
}

fn parse_proxy(value: &str) -> Result<Proxy, ureq::Error> {
    let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
    // Ureq reads `socks` as version 5, and curl as version 4.
    let scheme = if scheme.eq_ignore_ascii_case("socks") { "socks4" } else { scheme };
    let proxy = Proxy::new(&format!("{scheme}://{rest}"))?;
    if proxy.protocol() != ProxyProtocol::Http || proxy.uri().port().is_some() {
        return Ok(proxy);
    }
    let authority = rest.split('/').next().unwrap_or(rest);
    Proxy::new(&format!("http://{authority}:{DEFAULT_HTTP_PROXY_PORT}"))
}

/// Whether the `no_proxy` list covers `host`. Names are not resolved, so an address matches only addresses.
fn is_excluded(host: &Host<&str>, no_proxy: &str) -> bool {
    no_proxy == "*"
        || no_proxy.split([',', ' ', '\t']).any(|entry| match *host {
            Host::Domain(name) => is_in_domain(name, entry),
            Host::Ipv4(address) => is_in_network(address.into(), entry),
            Host::Ipv6(address) => is_in_network(address.into(), entry),
        })
}

/// Whether the lowercase `name` is `domain` or one of its subdomains.
fn is_in_domain(name: &str, domain: &str) -> bool {
    let domain = domain.trim_suffix('.').trim_prefix('.').to_ascii_lowercase();
    let subdomain = name.trim_suffix('.').strip_suffix(&domain);
    !domain.is_empty() && subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// `network` is an address or a CIDR range. As in curl, a prefix length of 0 requires an exact match.
fn is_in_network(address: IpAddr, network: &str) -> bool {
    let (base, prefix_length) = network.split_once('/').unwrap_or((network, "0"));
    let common_bit_count = match (address, base.parse()) {
        (address, Ok(base)) if prefix_length == "0" => return address == base,
        (IpAddr::V4(address), Ok(IpAddr::V4(base))) => (address.to_bits() ^ base.to_bits()).leading_zeros(),
        (IpAddr::V6(address), Ok(IpAddr::V6(base))) => (address.to_bits() ^ base.to_bits()).leading_zeros(),
        _ => return false,
    };
    prefix_length.parse().is_ok_and(|prefix_length: u32| common_bit_count >= prefix_length)
}

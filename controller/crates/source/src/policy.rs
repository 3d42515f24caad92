//! Which addresses may be contacted, and which URLs tenants may name. Pure rules; `net` applies them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::net::shown;
use crate::{Error, ErrorKind};

/// Keeps tenants from reaching, through the operator, what only its pod or node can reach.
pub(crate) struct Addresses {
    pub allowed: Vec<IpNet>,
}

impl Addresses {
    pub fn check(&self, address: IpAddr) -> Result<(), Error> {
        let reached = destination(address);
        match refusal(reached) {
            Some(class)
                if !self
                    .allowed
                    .iter()
                    .any(|net| net.contains(&address) || net.contains(&reached)) =>
            {
                Err(ErrorKind::Refused.because(format!(
                    "refused to connect to {reached}, {class} address; \
                     an administrator can allow it with --allow-source-net {}",
                    IpNet::from(reached)
                )))
            }
            _ => Ok(()),
        }
    }
}

/// Where a connection ends up: an IPv6 address can stand for an IPv4 one, mapped, compatible or through NAT64.
fn destination(address: IpAddr) -> IpAddr {
    let IpAddr::V6(v6) = address else { return address };
    let [.., a, b, c, d] = v6.octets();
    match v6.segments() {
        [0, 0, 0, 0, 0, 0, 0, 0 | 1] => address,
        [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
            Ipv4Addr::new(a, b, c, d).into()
        }
        _ => address,
    }
}

fn refusal(address: IpAddr) -> Option<&'static str> {
    // Most clouds serve a node's credentials on a link-local address. These are the ones that do not.
    const METADATA: [IpAddr; 4] = [
        IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
        IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
        IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
        IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    ];
    let (this_host, link_local) = match address {
        IpAddr::V4(v4) => (v4.octets()[0] == 0, v4.is_link_local()),
        IpAddr::V6(v6) => (v6.is_unspecified(), v6.is_unicast_link_local()),
    };
    if this_host || address.is_loopback() {
        Some("a loopback")
    } else if link_local {
        Some("a link-local")
    } else {
        METADATA.contains(&address).then_some("a cloud metadata")
    }
}

/// The URLs under which sources must lie. None means no restriction.
pub(crate) struct Prefixes(Vec<Url>);

impl Prefixes {
    pub fn parse(prefixes: &[String]) -> Result<Prefixes, Error> {
        let parse = |prefix: &String| {
            let url = Url::parse(prefix.trim()).ok();
            url.filter(|url| url.has_host() && matches!(url.scheme(), "http" | "https" | "oci"))
                .ok_or_else(|| {
                    let message = format!(
                        "source prefix {prefix:?} must be an https://, http:// or oci:// URL"
                    );
                    ErrorKind::Invalid.because(message)
                })
        };
        prefixes.iter().map(parse).collect::<Result<_, _>>().map(Prefixes)
    }

    pub fn check(&self, url: &Url) -> Result<(), Error> {
        if self.0.is_empty() || self.0.iter().any(|prefix| lies_under(url, prefix)) {
            return Ok(());
        }
        let allowed = self.0.iter().map(shown).collect::<Vec<_>>().join(", ");
        Err(ErrorKind::Refused
            .because(format!("{} is not under an allowed source prefix: {allowed}", shown(url))))
    }
}

fn lies_under(url: &Url, prefix: &Url) -> bool {
    let same_server = url.scheme() == prefix.scheme()
        && url.host_str().zip(prefix.host_str()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        && url.port() == prefix.port();
    let Some(rest) = url.path().strip_prefix(prefix.path().trim_end_matches('/')) else {
        return false;
    };
    let whole_steps =
        rest.is_empty() || rest.starts_with('/') || rest.trim_end_matches('/') == ".git";
    // Parsing has resolved plain `..` steps, but some servers also resolve them after decoding, or before a `;`.
    let climbs = percent_decode_str(rest)
        .decode_utf8_lossy()
        .split(['/', '\\', ';'])
        .any(|step| step == "..");
    same_server && whole_steps && !climbs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(nets: &[&str], address: &str) -> bool {
        let allowed = nets.iter().map(|net| net.parse().unwrap()).collect();
        Addresses { allowed }.check(address.parse().unwrap()).is_ok()
    }

    #[test]
    fn local_addresses_are_refused_in_every_spelling() {
        let refused = "127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 169.254.0.1 169.254.169.254 100.100.100.200 \
                       168.63.129.16 :: ::1 fe80::1 febf::1 fd00:ec2::254 fd20:ce::254 ::ffff:127.0.0.1 \
                       ::ffff:169.254.1.1 ::127.0.0.1 64:ff9b::169.254.1.1";
        for address in refused.split(' ') {
            assert!(!allows(&[], address), "{address}");
        }
    }

    #[test]
    fn public_and_private_addresses_are_allowed() {
        for address in
            "192.0.2.1 10.96.0.9 172.16.0.1 100.64.0.1 2001:db8::1 fd00::1 64:ff9b::192.0.2.1"
                .split(' ')
        {
            assert!(allows(&[], address), "{address}");
        }
    }

    #[test]
    fn an_allowed_network_opens_only_itself() {
        assert!(allows(&["127.0.0.0/30"], "127.0.0.2"));
        assert!(allows(&["127.0.0.0/30"], "::ffff:127.0.0.2"));
        assert!(!allows(&["127.0.0.0/30"], "127.0.0.4"));
        assert!(!allows(&["127.0.0.0/8"], "::1"));
        assert!(!allows(&["127.0.0.0/8", "::1/128"], "169.254.0.1"));
    }

    #[test]
    fn prefixes_match_whole_hosts_and_path_steps() {
        let prefixes = [
            "https://git.example/team",
            "oci://registry.example/charts/",
            "https://charts.example",
        ];
        let prefixes = Prefixes::parse(&prefixes.map(String::from)).unwrap();
        for (url, allowed) in [
            ("https://git.example/team", true),
            ("https://git.example/team.git", true),
            ("https://GIT.example:443/team/app.git", true),
            ("https://charts.example/projects/a%2Fb/stable", true),
            ("oci://registry.example/charts/app", true),
            ("https://git.example/team-b/app.git", false),
            ("https://git.example/team/../other", false),
            ("https://git.example/team/%2e%2e/other", false),
            ("https://git.example/team/..%2fother", false),
            ("https://git.example/team/..;/other", false),
            ("http://git.example/team", false),
            ("https://git.example:8443/team", false),
            ("https://charts.example.other.example/", false),
            ("https://charts.example@other.example/", false),
            ("oci://registry.example/charts-b/app", false),
        ] {
            assert_eq!(prefixes.check(&url.parse().unwrap()).is_ok(), allowed, "{url}");
        }
        assert!(Prefixes::parse(&["charts.example".to_owned()]).is_err());
    }
}

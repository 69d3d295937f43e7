//! Reads a URL. No error repeats any of it, since a password with an unescaped `/` or `?` spills into other parts.

use redis::{Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

use super::RedisOptions;
use crate::store::StoreError;

const MALFORMED: &str = "the Redis URL must look like redis://user:password@host:port/db, with any of / ? # % in the \
                         password percent-encoded";

const NO_TLS: &str = "this Redis URL needs TLS, but this build has none. Add the feature `tokio-rustls-comp` or \
                      `tokio-native-tls-comp` to `repeat-submit`. With the first, also depend on `rustls`, for its provider";

pub(super) struct Target {
    pub(super) options: RedisOptions,
    /// One for each host, with the credentials and database for the data.
    pub(super) servers: Vec<Client>,
    /// The same hosts with the Sentinels' credentials, and the service's name.
    pub(super) sentinels: Option<(Vec<Client>, String)>,
}

pub(super) fn parse(url: &str) -> Result<Target, StoreError> {
    let (scheme, rest) = url.trim().split_once("://").ok_or(MALFORMED)?;
    let scheme = scheme.to_ascii_lowercase();
    let (scheme, uses_sentinels) = match scheme.split_once('+') {
        Some((base, "sentinel")) => (base, true),
        Some((base, "cluster")) => (base, false),
        _ => (&*scheme, false),
    };
    let uses_tls = matches!(scheme, "rediss" | "valkeys");
    // We ask the `redis` crate, because the application may have turned on one of its TLS features directly.
    if uses_tls && "rediss://host".into_connection_info().is_err() {
        return Err(NO_TLS.into());
    }
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));

    let (mut query, mut service, mut servers) = (Query::default(), None, Vec::new());
    for host in hosts.split(',') {
        let mut url = redis::parse_redis_url(&format!("{scheme}://{user}{host}{tail}")).ok_or(MALFORMED)?;
        match url.fragment() {
            None => {}
            // The `redis` crate reads this one, and then accepts any certificate.
            Some("insecure") if uses_tls => {}
            Some("insecure") => return Err("`#insecure` needs TLS: start the URL with rediss".into()),
            Some(_) => return Err(MALFORMED.into()),
        }
        let is_unix = scheme.ends_with("unix");
        for (name, value) in
            url.query_pairs().filter(|(name, _)| !(is_unix && matches!(&**name, "db" | "user" | "pass")))
        {
            query.set(&name, &value, uses_sentinels)?;
        }
        if uses_sentinels {
            let path = url.path().trim_start_matches('/').to_owned();
            let (name, db) = path.split_once('/').unwrap_or((&path, ""));
            if name.is_empty() {
                return Err("a Sentinel URL must name its service: redis+sentinel://host:port/service-name".into());
            }
            service = Some(name.to_owned());
            url.set_path(db);
            url.set_port(url.port().or(Some(26379))).map_err(|()| MALFORMED)?;
        }
        if !is_unix {
            url.set_query(None);
        }
        servers.push(url.into_connection_info().map_err(|_| MALFORMED)?);
    }

    let clients = |settings: Option<&RedisConnectionInfo>| {
        let with_settings =
            |info: &ConnectionInfo| info.clone().set_redis_settings(settings.unwrap_or(info.redis_settings()).clone());
        servers.iter().map(|info| query.client(with_settings(info))).collect::<Result<Vec<_>, _>>()
    };
    let sentinels = match service {
        Some(service) => Some((clients(Some(&query.sentinel))?, service)),
        None => None,
    };
    Ok(Target { options: query.options, servers: clients(None)?, sentinels })
}

#[derive(Default)]
struct Query {
    options: RedisOptions,
    authorities: Option<Vec<u8>>,
    sentinel: RedisConnectionInfo,
}

impl Query {
    fn set(&mut self, name: &str, value: &str, uses_sentinels: bool) -> Result<(), StoreError> {
        let switch = || value.parse().map_err(|_| format!("`{name}` in the Redis URL must be true or false"));
        match name {
            "allow_eviction" => self.options.allow_eviction = switch()?,
            "wait_for_replica" => self.options.wait_for_replica = switch()?,
            "ca_file" => {
                let unreadable = |cause| format!("cannot read the Redis URL's `ca_file`: {cause}");
                self.authorities = Some(std::fs::read(value).map_err(unreadable)?);
            }
            "sentinel_username" if uses_sentinels => self.sentinel = self.sentinel.clone().set_username(value),
            "sentinel_password" if uses_sentinels => self.sentinel = self.sentinel.clone().set_password(value),
            // The `redis` crate's own option, so that an application can give both the same URL.
            "protocol" => {}
            _ => {
                return Err(
                    "the Redis URL has an unknown option: there are allow_eviction, wait_for_replica, ca_file, \
                            and for Sentinel sentinel_username and sentinel_password"
                        .into(),
                );
            }
        }
        Ok(())
    }

    fn client(&self, info: ConnectionInfo) -> Result<Client, StoreError> {
        match (&self.authorities, info.addr()) {
            (None, _) => Ok(Client::open(info)?),
            (Some(_), ConnectionAddr::TcpTls { insecure: true, .. }) => {
                Err("`#insecure` would ignore `ca_file`: give the Redis URL only one of them".into())
            }
            #[cfg(feature = "tokio-rustls-comp")]
            (Some(pem), ConnectionAddr::TcpTls { .. }) => {
                let certificates = redis::TlsCertificates { client_tls: None, root_cert: Some(pem.clone()) };
                Ok(Client::build_with_tls(info, certificates)?)
            }
            #[cfg(not(feature = "tokio-rustls-comp"))]
            (Some(_), ConnectionAddr::TcpTls { .. }) => {
                Err("`ca_file` needs the feature `tokio-rustls-comp` of `repeat-submit`".into())
            }
            (Some(_), _) => Err("`ca_file` needs TLS: start the URL with rediss".into()),
        }
    }
}

//! Serves the ports inside one bubblewrap. [`PORT`] is an HTTP proxy, and each other leads to this machine's own port
//! of that number. A name is looked up here, and the connection goes to the very addresses that were checked.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rules::runner::environment::PROXIES;
use rules::sandbox::network::{Address, DASHBOARD_PORT, Place, Policy, Refusal};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tower_service::Service;

/// The proxy's port inside the sandbox. It lies above the ports that Linux hands out by itself.
pub const PORT: u16 = 61128;
const LONGEST_HEAD: u64 = 64 * 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How long to wait for DNS behind the user's proxy, where this machine may get no answer for a public name.
const LONGEST_LOOKUP_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// The most connections on each port, so that one process cannot use up the runner's files. Further connections wait.
const MOST_CONNECTIONS: usize = 128;
const REFUSALS_KEPT: usize = 3;

/// The proxy of one sandbox. Dropping it closes all of its connections.
pub struct Proxy {
    gate: Arc<Gatekeeper>,
    _ports: JoinSet<()>,
}

/// Checks each connection against the policy, and remembers those that it refused.
struct Gatekeeper {
    policy: Policy,
    users_proxies: Matcher,
    /// The latest refusals, oldest first.
    refusals: Mutex<Vec<Refusal>>,
}

enum ConnectError {
    Refused(Refusal),
    Unreachable(io::Error),
}

impl From<io::Error> for ConnectError {
    fn from(cause: io::Error) -> Self {
        Self::Unreachable(cause)
    }
}

impl Proxy {
    /// Starts to serve the listeners. Connections go on through the proxy that the runner's variables name, or else
    /// through `other_proxy`.
    pub fn serve(
        listeners: Vec<std::net::TcpListener>,
        policy: Policy,
        other_proxy: Option<String>,
    ) -> io::Result<Self> {
        let has_variable = std::env::vars_os().any(|(name, _)| PROXIES.iter().any(|it| name.eq_ignore_ascii_case(it)));
        let users_proxies = match other_proxy.filter(|_| !has_variable) {
            Some(url) => Matcher::builder().all(url).no("localhost,127.0.0.0/8,::1").build(),
            None => Matcher::from_env(),
        };
        let gate = Arc::new(Gatekeeper { policy, users_proxies, refusals: Mutex::default() });
        let mut ports = JoinSet::new();
        for listener in listeners {
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            ports.spawn(Arc::clone(&gate).accept_all(TcpListener::from_std(listener)?, port));
        }
        Ok(Self { gate, _ports: ports })
    }

    pub fn refusals(&self) -> Vec<String> {
        self.gate.refusals.lock().unwrap_or_else(PoisonError::into_inner).iter().map(Refusal::to_string).collect()
    }
}

impl Gatekeeper {
    async fn accept_all(self: Arc<Self>, listener: TcpListener, port: u16) {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MOST_CONNECTIONS {
                connections.join_next().await;
            }
            match listener.accept().await {
                Ok((inside, _)) if port == PORT => _ = connections.spawn(Arc::clone(&self).answer(inside)),
                Ok((inside, _)) => _ = connections.spawn(relay(inside, port)),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// Serves one connection to the HTTP proxy: reads its request, and relays it if the policy allows.
    async fn answer(self: Arc<Self>, inside: TcpStream) -> io::Result<()> {
        inside.set_nodelay(true)?;
        let mut inside = BufReader::new(inside);
        let Some(request) = ProxyRequest::parse(&read_head(&mut inside).await?) else {
            return reply(&mut inside, "400 Bad Request", "This is the sandbox's HTTP proxy.").await;
        };
        let users_proxy = self.users_proxy_for(&request);
        let connected = timeout(LONGEST_WAIT, self.connect(&request, users_proxy.as_ref())).await;
        let mut outside = match connected.unwrap_or_else(|late| Err(ConnectError::Unreachable(late.into()))) {
            Ok(outside) => outside,
            Err(ConnectError::Refused(refusal)) => {
                self.remember(&refusal);
                return reply(&mut inside, "403 Forbidden", &refusal.to_string()).await;
            }
            Err(ConnectError::Unreachable(cause)) => {
                return reply(&mut inside, "502 Bad Gateway", &format!("{}: {cause}", request.address)).await;
            }
        };
        outside.set_nodelay(true)?;
        if request.is_tunnel() {
            inside.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            return tokio::io::copy_bidirectional(&mut inside, &mut outside).await.map(drop);
        }
        let http_proxy = users_proxy.filter(|proxy| !is_socks(proxy));
        outside.write_all(request.head_for(http_proxy.as_ref()).as_bytes()).await?;
        if http_proxy.is_none() {
            return tokio::io::copy_bidirectional(&mut inside, &mut outside).await.map(drop);
        }
        // The user's proxy would carry out a second request unchecked, so it gets this one's body and no more.
        tokio::io::copy(&mut (&mut inside).take(request.body_length()), &mut outside).await?;
        tokio::io::copy(&mut outside, &mut inside).await.map(drop)
    }

    fn users_proxy_for(&self, request: &ProxyRequest) -> Option<Intercept> {
        let scheme = if request.is_tunnel() { "https" } else { "http" };
        self.users_proxies.intercept(&format!("{scheme}://{}", request.address).parse().ok()?)
    }

    /// Connects to the request's address, if the policy allows its name and every address that the name resolves to.
    async fn connect(
        &self,
        request: &ProxyRequest,
        users_proxy: Option<&Intercept>,
    ) -> Result<TcpStream, ConnectError> {
        let address = &request.address;
        self.policy.check_name(address).map_err(ConnectError::Refused)?;
        let lookup = tokio::net::lookup_host(address.to_string());
        let found: Vec<_> = match users_proxy {
            Some(_) => timeout(LONGEST_LOOKUP_BEHIND_PROXY, lookup).await.into_iter().flatten().flatten().collect(),
            None => lookup.await?.collect(),
        };
        let mut places: Vec<_> = found.iter().map(|found| place_of(found.ip())).collect();
        // The user's proxy looks the name up again, and might be told that it is this machine.
        places.extend((users_proxy.is_some() && address.port == DASHBOARD_PORT).then_some(Place::ThisMachine));
        places.into_iter().try_for_each(|place| self.policy.check(address, place)).map_err(ConnectError::Refused)?;
        Ok(match users_proxy {
            Some(proxy) => connect_through(proxy, request).await.map_err(io::Error::other)?,
            None => TcpStream::connect(&found[..]).await?,
        })
    }

    fn remember(&self, refusal: &Refusal) {
        let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.retain(|earlier| earlier != refusal);
        refusals.push(refusal.clone());
        if refusals.len() > REFUSALS_KEPT {
            refusals.remove(0);
        }
    }
}

/// Returns where an address lies. Binding it shows whether it is this machine's, since no other can be bound.
fn place_of(address: IpAddr) -> Place {
    let address = address.to_canonical();
    if !address.is_multicast() && UdpSocket::bind((address, 0)).is_ok() {
        Place::ThisMachine
    } else {
        Place::of(address)
    }
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

async fn connect_through(
    proxy: &Intercept,
    request: &ProxyRequest,
) -> Result<TcpStream, Box<dyn std::error::Error + Send + Sync>> {
    if proxy.uri().scheme_str() == Some("https") {
        return Err("a proxy that is itself reached by HTTPS needs sandbox_network: host".into());
    }
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    let proxys_address = proxy.uri().clone();
    let target: Uri = format!("https://{}", request.address).parse()?;
    let stream = if is_socks(proxy) {
        let mut socks = SocksV5::new(proxys_address, connector);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        socks.call(target).await?
    } else if request.is_tunnel() {
        let mut tunnel = Tunnel::new(proxys_address, connector);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        tunnel.call(target).await?
    } else {
        connector.call(proxys_address).await?
    };
    Ok(stream.into_inner())
}

/// Relays a connection to the same port on this machine's loopback.
async fn relay(mut inside: TcpStream, port: u16) -> io::Result<()> {
    let loopbacks = [SocketAddr::from((Ipv4Addr::LOCALHOST, port)), SocketAddr::from((Ipv6Addr::LOCALHOST, port))];
    let mut outside = TcpStream::connect(&loopbacks[..]).await?;
    inside.set_nodelay(true)?;
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}

async fn read_head(inside: &mut BufReader<TcpStream>) -> io::Result<Vec<u8>> {
    let mut limited = inside.take(LONGEST_HEAD);
    let mut head = Vec::new();
    while limited.read_until(b'\n', &mut head).await? > "\r\n".len() {}
    Ok(head)
}

async fn reply(inside: &mut BufReader<TcpStream>, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let answer = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{text}\n");
    inside.write_all(answer.as_bytes()).await
}

/// The head of a request to a proxy.
struct ProxyRequest {
    method: String,
    address: Address,
    /// The path, with the query.
    path: String,
    headers: Vec<(String, String)>,
}

impl ProxyRequest {
    fn parse(head: &[u8]) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head).ok().filter(httparse::Status::is_complete)?;
        let method = parsed.method?;
        let target = parsed.path?;
        let url = if method == "CONNECT" { format!("https://{target}") } else { target.to_owned() };
        let path = url.parse::<Uri>().ok()?.path_and_query().map_or("/".into(), ToString::to_string);
        let header = |it: &httparse::Header<'_>| (it.name.to_owned(), String::from_utf8_lossy(it.value).into_owned());
        let headers = parsed.headers.iter().map(header).collect();
        let is_known = method == "CONNECT" || url.starts_with("http://");
        is_known.then_some(Self { method: method.into(), address: Address::of_url(&url)?, path, headers })
    }

    fn is_tunnel(&self) -> bool {
        self.method == "CONNECT"
    }

    fn body_length(&self) -> u64 {
        let length = self.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        length.and_then(|(_, value)| value.parse().ok()).unwrap_or(0)
    }

    /// Returns the head to send on to the server or to the user's proxy. It asks for the connection to be closed, so
    /// that the client's next request is checked as this one was.
    fn head_for(&self, users_proxy: Option<&Intercept>) -> String {
        let Self { method, address, path, .. } = self;
        let origin = if users_proxy.is_some() { format!("http://{address}") } else { String::new() };
        let mut head = format!("{method} {origin}{path} HTTP/1.1\r\nConnection: close\r\n");
        let mut left_out = vec!["connection", "proxy-connection", "proxy-authorization"];
        if let Some(proxy) = users_proxy {
            // With two lengths, it could take a part of the body for a request.
            left_out.extend(["content-length", "transfer-encoding"]);
            head += &format!("Content-Length: {}\r\n", self.body_length());
            let login = proxy.basic_auth().and_then(|login| login.to_str().ok());
            head.extend(login.map(|login| format!("Proxy-Authorization: {login}\r\n")));
        }
        for (name, value) in self.headers.iter().filter(|(name, _)| !left_out.contains(&&*name.to_lowercase())) {
            head += &format!("{name}: {value}\r\n");
        }
        head + "\r\n"
    }
}

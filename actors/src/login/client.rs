//! JSON over HTTP, to one server. It blocks.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::Context;
use nbs_store::accounts::{Secret, WorkspaceId};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};

use super::Origin;

/// Names a request's workspace, by id or slug.
pub const WORKSPACE_HEADER: &str = "nbs-workspace";
const CONNECTING: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(40);
/// Less than the server gives an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(5);
const MAX_ANSWER: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct Client {
    agent: Agent,
    server: Origin,
    token: Option<Secret>,
    workspace: Option<WorkspaceId>,
    patience: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// In the server's own words.
    #[error("{message}")]
    Refused { status: u16, message: String },
    #[error(
        "no answer from {server}: {cause}\nhelp: start `nbs serve` there, or check INK_SERVER_URL; with no login (`sb auth logout`), `sb` works locally"
    )]
    Unreachable { server: Origin, cause: String },
    #[error(
        "{server} answered {status}, and not as this `nbs serve` would\nhelp: check INK_SERVER_URL, any proxy, and that both ends have the same version"
    )]
    Strange { server: Origin, status: u16 },
}

type Result<T> = std::result::Result<T, ClientError>;

impl Client {
    /// With no credential, to sign in.
    pub fn anonymous(server: Origin) -> anyhow::Result<Self> {
        Self::new(server, None)
    }

    pub(super) fn new(server: Origin, token: Option<Secret>) -> anyhow::Result<Self> {
        // A redirect or a proxy would show the token to another.
        let mut config = Agent::config_builder().proxy(None).max_redirects(0);
        if server.is_tls {
            config = config.tls_config(tls()?);
        }
        let config = config.timeout_connect(Some(CONNECTING)).max_idle_age(KEEP_IDLE);
        let agent = config.http_status_as_error(false).build().new_agent();
        Ok(Self { agent, server, token, workspace: None, patience: Some(PATIENCE) })
    }

    pub fn in_workspace(self, workspace: &WorkspaceId) -> Self {
        Self { workspace: Some(workspace.clone()), ..self }
    }

    /// For an answer that waits on an event, or a stream.
    pub fn without_deadline(self) -> Self {
        Self { patience: None, ..self }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.read(self.send(Method::GET, path, Vec::new())?)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).expect("a request is JSON");
        self.read(self.send(Method::POST, path, body)?)
    }

    /// A successful answer whose body has yet to be read.
    pub fn send(&self, method: Method, path: &str, json: Vec<u8>) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.server));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {}", token.reveal()));
        }
        if let Some(workspace) = &self.workspace {
            request = request.header(WORKSPACE_HEADER, workspace.as_str());
        }
        let request = request.header("content-type", "application/json").body(json);
        let request = self.agent.configure_request(request.map_err(|it| self.unreachable(it))?);
        let answer = self.agent.run(request.timeout_global(self.patience).build());
        let answer = answer.map_err(|error| self.unreachable(error))?;
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        Err(match self.read::<Value>(answer)?["error"].as_str() {
            Some(text) => ClientError::Refused { status: status.into(), message: text.into() },
            None => self.strange(status.into()),
        })
    }

    fn read<T: DeserializeOwned>(&self, answer: Response<Body>) -> Result<T> {
        let status = answer.status().as_u16();
        let bytes = answer.into_body().into_with_config().limit(MAX_ANSWER).read_to_vec();
        let bytes = bytes.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&bytes).map_err(|_| self.strange(status))
    }

    fn unreachable(&self, cause: impl ToString) -> ClientError {
        ClientError::Unreachable { server: self.server.clone(), cause: cause.to_string() }
    }

    fn strange(&self, status: u16) -> ClientError {
        ClientError::Strange { server: self.server.clone(), status }
    }
}

/// Trusts the certificates in `SSL_CERT_FILE`, or else Mozilla's.
fn tls() -> anyhow::Result<TlsConfig> {
    #[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds without AWS-LC")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    if let Some(path) = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) {
        let pem = fs::read(path).context("cannot read SSL_CERT_FILE")?;
        let certificates = parse_pem(&pem).filter_map(|item| match item {
            Ok(PemItem::Certificate(certificate)) => Some(certificate),
            _ => None,
        });
        tls = tls.root_certs(RootCerts::Specific(Arc::new(certificates.collect())));
    }
    Ok(tls.build())
}

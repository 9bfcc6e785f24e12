//! The part of Ollama's HTTP API that embeddings need.

use std::fmt;
use std::io::{BufRead, BufReader};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nbs_store::identity::Vector;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::Uri;

/// For a call that someone waits on. It covers loading a model.
pub const BRIEF: Duration = Duration::from_secs(10);
const CONNECTING: Duration = Duration::from_secs(2);

pub struct Ollama {
    pub url: String,
    pub model: String,
    pub is_local: bool,
}

/// An answer, with a status that is not success.
#[derive(Debug)]
pub struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A line of a download's progress.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pulling {
    pub status: String,
    pub total: u64,
    pub completed: u64,
    error: Option<String>,
}

impl Ollama {
    pub fn at(url: &str, model: String) -> Result<Self> {
        let uri = url.parse().ok().filter(|uri: &Uri| uri.scheme_str() == Some("http"));
        let host = uri.as_ref().and_then(Uri::host).with_context(|| {
            format!("{url:?} is no address for Ollama\nhelp: write it as http://HOST:PORT")
        })?;
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local = host == "localhost" || address.is_ok_and(|it| it.is_loopback());
        Ok(Self { url: url.trim_end_matches('/').into(), model, is_local })
    }

    /// One for each text, in order.
    pub fn embed(&self, texts: &[String], patience: Duration) -> Result<Vec<Vector>> {
        #[derive(Deserialize)]
        struct Answer {
            embeddings: Vec<Vec<f32>>,
        }
        let request = json!({"model": self.model, "input": texts});
        let body = self.post("embed", &request, Some(patience))?.read_to_vec();
        let answer: Answer = serde_json::from_slice(&body.context("Ollama's answer broke off")?)
            .map_err(|_| anyhow!("what answers at {} gives no embeddings", self.url))?;
        let vectors = answer.embeddings.iter().filter_map(|it| Vector::new(&self.model, it));
        let vectors: Vec<_> = vectors.collect();
        let (given, asked) = (vectors.len(), texts.len());
        ensure!(given == asked, "Ollama gave {given} usable embeddings for {asked} texts");
        Ok(vectors)
    }

    pub fn embed_query(&self, text: &str) -> Result<Vector> {
        // This model was trained with these words before each query.
        let prompt = match self.model.starts_with("mxbai-embed-large") {
            true => "Represent this sentence for searching relevant passages: ",
            false => "",
        };
        Ok(self.embed(&[format!("{prompt}{text}")], BRIEF)?.remove(0))
    }

    pub fn pull(&self, mut report: impl FnMut(&Pulling)) -> Result<()> {
        let body = self.post("pull", &json!({"model": self.model}), None)?;
        for line in BufReader::new(body.into_reader()).lines() {
            match serde_json::from_str(&line?)? {
                Pulling { error: Some(error), .. } => bail!(error),
                Pulling { status, .. } if status == "success" => return Ok(()),
                step => report(&step),
            }
        }
        bail!("the download broke off")
    }

    fn post(&self, call: &str, request: &Value, patience: Option<Duration>) -> Result<Body> {
        // Memories go to the address that was set, and through no other.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.timeout_connect(Some(CONNECTING)).timeout_global(patience);
        let agent = config.http_status_as_error(false).build().new_agent();
        let post = agent.post(format!("{}/api/{call}", self.url)).content_type("application/json");
        let response = post.send(request.to_string()).map_err(|error| {
            anyhow!(
                "Ollama does not answer at {}: {error}\n\
                 help: run `ollama serve`, after installing it from https://ollama.com",
                self.url
            )
        })?;
        let (status, mut body) = (response.status(), response.into_body());
        if status.is_success() {
            return Ok(body);
        }
        let answer: Value = serde_json::from_slice(&body.read_to_vec()?).unwrap_or_default();
        let message = answer["error"].as_str().unwrap_or("no reason given");
        bail!(Refusal(format!("Ollama answered {status}: {message:.200}")))
    }
}

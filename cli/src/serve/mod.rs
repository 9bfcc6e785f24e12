//! `nbs serve`: teams, identities and workspaces over HTTP.
//!
//! It has one thread, on which `spawn_local` works. What may block goes through [`blocking`].

mod assets;
mod connection;
mod guard;
mod identity;
mod live;
mod mcp;
mod metrics;
mod refusal;
mod routes;
pub mod signin;
mod teams;
pub mod workspaces;

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use clap::{Parser, Subcommand};
use futures_util::StreamExt;
use nbs_actors::home::Home;
use nbs_actors::login::Origin;
use nbs_runtime::watch::{Change, Changes, watch};
use nbs_store::accounts::{self, Accounts, BELL, Caller, ListTokens, NewSignInLink};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch::Sender;

use crate::client::{is_agent, is_supervised};
use crate::failure::{Failure, Outcome};
use crate::tools::Run;
pub use guard::Access;
pub use refusal::Refusal;
pub use routes::Routes;
pub use teams::handle_of;

/// Every route that there is.
fn routes(server: &Server) -> Routes {
    let mut routes = Routes::new(server);
    signin::routes(&mut routes);
    workspaces::routes(&mut routes);
    identity::routes(&mut routes);
    mcp::routes(&mut routes);
    assets::routes(&mut routes);
    teams::routes(&mut routes);
    live::routes(&mut routes);
    metrics::routes(&mut routes);
    routes
}

/// Serve your teams and workspaces to browsers, to `sb` on other machines and to MCP clients
#[derive(Parser)]
#[command(name = "nbs-serve", version, args_conflicts_with_subcommands = true)]
pub struct Command {
    /// Where to listen, as ADDRESS:PORT or PORT. Port 0 takes any that is free.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3001", value_parser = address)]
    listen: SocketAddr,
    /// The address that people use, if it is a name or a TLS proxy's
    #[arg(long, value_name = "URL")]
    origin: Option<Origin>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new one-time sign-in link
    Link {
        /// For this person, by name or email [default: you]
        #[arg(long)]
        user: Option<String>,
    },
    /// List every route, and what it needs of its caller
    Routes,
}

/// What every handler can have, as its `State`.
#[derive(Clone)]
pub struct Server {
    pub home: Home,
    site: Arc<guard::Site>,
    accounts: Arc<Mutex<Accounts>>,
    /// Marked changed whenever the accounts are, by any process.
    bell: Sender<()>,
    lobby: Arc<signin::Lobby>,
    watchers: Arc<live::Watchers>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let home = Home::from_environment()?;
        let server = Server {
            site: Arc::new(guard::Site::new(&home, self.listen.ip(), self.origin)),
            accounts: Arc::new(Mutex::new(home.accounts()?)),
            bell: Sender::new(()),
            lobby: Arc::default(),
            watchers: Arc::default(),
            home,
        };
        match self.action {
            Some(Action::Link { user }) => server.print_link(user.as_deref())?,
            Some(Action::Routes) => write!(io::stdout(), "{}", routes(&server))?,
            None => {
                nbs_runtime::linux::raise_file_limit()?;
                let runtime = tokio::runtime::LocalRuntime::new()?;
                let outcome = runtime.block_on(server.serve(self.listen));
                runtime.shutdown_background();
                outcome?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Server {
    async fn serve(&self, address: SocketAddr) -> anyhow::Result<()> {
        let listener = TcpListener::bind(address).await.map_err(|error| {
            anyhow!("cannot listen on {address}: {error}\nhelp: choose another with --listen")
        })?;
        let changes = watch(&self.home.accounts_dir()).context("cannot watch the accounts")?;
        let mut term = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let router = routes(self).into_router();
        self.greet(listener.local_addr()?)?;
        tokio::select! {
            never = connection::accept(listener, router) => match never {},
            error = self.relay(changes) => Err(error),
            _ = term.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    }

    fn greet(&self, address: SocketAddr) -> anyhow::Result<()> {
        let accounts = self.accounts.lock();
        accounts.set_origin(&self.site.origin_for_links(address))?;
        if !address.ip().is_loopback() && !self.site.is_behind_tls() {
            let help = "help: listen on 127.0.0.1, behind an SSH tunnel or a TLS proxy";
            writeln!(io::stderr(), "warning: credentials cross the network unencrypted\n{help}")?;
        }
        let host = accounts.host()?;
        let is_signed_in = accounts.answer(&host, ListTokens)?.iter().any(|it| it.grant.is_none());
        // A supervised process's output is logged, and every viewer of its team can see it.
        let way_in = if is_signed_in || is_supervised(&self.home) || is_any_agent(&self.home) {
            "For a sign-in link, run `nbs serve link`.".into()
        } else {
            let link = accounts.answer(&host, NewSignInLink)?.url;
            format!("Sign in as the owner with this link, which works once, for an hour:\n{link}")
        };
        Ok(writeln!(io::stdout(), "Listening on http://{address}\n{way_in}")?)
    }

    /// Ends only if revocations can no longer be heard, when it would be unsafe to go on.
    async fn relay(&self, mut changes: Changes) -> anyhow::Error {
        loop {
            match changes.next().await {
                Some(Change::File(name) | Change::Deleted(name)) if name != BELL => {}
                Some(Change::Gone) | None => break,
                Some(_) => self.bell.send_replace(()),
            }
        }
        anyhow!("{} has gone\nhelp: start the server again", self.home.accounts_dir().display())
    }

    fn print_link(&self, user: Option<&str>) -> Result<(), Failure> {
        refuse_agents(&self.home)?;
        let accounts = self.accounts.lock();
        let mut caller = accounts.host()?;
        if let Some(name) = user {
            let user = accounts.user_called(name)?.with_context(|| {
                format!("{name:?} has no account\nhelp: invite them with `sb workspace invite`")
            })?;
            caller = Caller { user, ..caller };
        }
        Ok(writeln!(io::stdout(), "{}", accounts.answer(&caller, NewSignInLink)?.url)?)
    }

    pub async fn with_accounts<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Accounts) -> accounts::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let accounts = Arc::clone(&self.accounts);
        blocking(move || Ok(work(&accounts.lock())?)).await
    }
}

/// Does the work off the server's thread.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    tokio::task::spawn_blocking(work).await?
}

/// A credential would let an agent approve its own requests.
pub fn refuse_agents(home: &Home) -> anyhow::Result<()> {
    anyhow::ensure!(!is_any_agent(home), "this is for people, not agents\nhelp: ask the operator");
    Ok(())
}

/// A team's, or one in a CLI at someone's terminal.
fn is_any_agent(home: &Home) -> bool {
    is_agent(home) || crate::sb::is_within_a_cli()
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let found = match text.parse::<u16>() {
        Ok(port) => ("127.0.0.1", port).to_socket_addrs(),
        Err(_) => text.to_socket_addrs(),
    };
    found.ok().and_then(|mut all| all.next()).ok_or("write it as 127.0.0.1:3001, or as a port")
}

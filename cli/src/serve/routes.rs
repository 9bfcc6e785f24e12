//! The table of routes. There is no way into it but with a need, and through the guard.

use std::fmt;

use axum::Router;
use axum::handler::Handler;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodFilter, on};
use nbs_store::accounts::Need;

use super::{Refusal, Server, guard};

pub struct Routes {
    server: Server,
    router: Router<Server>,
    table: Vec<(Method, &'static str, Need)>,
}

impl Routes {
    pub(super) fn new(server: &Server) -> Self {
        Self { server: server.clone(), router: Router::new(), table: Vec::new() }
    }

    /// The need is usually a `Role`, which also gives the handler its [`Access`](super::Access).
    pub fn get<T: 'static>(
        &mut self,
        path: &'static str,
        need: impl Into<Need>,
        handler: impl Handler<T, Server>,
    ) -> &mut Self {
        self.on(Method::GET, path, need, handler)
    }

    pub fn post<T: 'static>(
        &mut self,
        path: &'static str,
        need: impl Into<Need>,
        handler: impl Handler<T, Server>,
    ) -> &mut Self {
        self.on(Method::POST, path, need, handler)
    }

    pub fn on<T: 'static>(
        &mut self,
        method: Method,
        path: &'static str,
        need: impl Into<Need>,
        handler: impl Handler<T, Server>,
    ) -> &mut Self {
        let need = need.into();
        let filter = MethodFilter::try_from(method.clone()).expect("the method is a standard one");
        let admit = from_fn_with_state((self.server.clone(), need), guard::admit);
        let route = on(filter, handler.layer(admit));
        self.router = std::mem::take(&mut self.router).route(path, route);
        self.table.push((method, path, need));
        self
    }

    pub(super) fn into_router(self) -> Router {
        let Self { server, router, .. } = self;
        // A stranger does not learn which routes there are.
        let missing = |status| {
            let help = "there is no such route\nhelp: `nbs serve routes` lists them";
            let admit = from_fn_with_state((server.clone(), Need::Credential), guard::admit);
            (move || async move { Refusal::new(status, help) }).layer(admit)
        };
        router
            .fallback(missing(StatusCode::NOT_FOUND))
            .method_not_allowed_fallback(missing(StatusCode::METHOD_NOT_ALLOWED))
            .layer(from_fn_with_state(server.clone(), guard::screen))
            .with_state(server)
    }
}

impl fmt::Display for Routes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.table.iter().map(|(_, path, _)| path.len()).max().unwrap_or(0);
        self.table.iter().try_for_each(|(method, path, need)| {
            writeln!(f, "{:6}  {path:width$}  {need}", method.as_str())
        })
    }
}

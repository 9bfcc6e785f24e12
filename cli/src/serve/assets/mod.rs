//! The page's files, which are in the program.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse};
use nbs_store::accounts::Need;

use super::{Refusal, Routes};

macro_rules! embedded {
    ($($kind:literal: $($name:literal),+;)+) => {
        &[$($(($name, $kind, include_str!($name))),+),+]
    };
}

/// Each with its name and media type.
const FILES: &[(&str, &str, &str)] = embedded! {
    "text/javascript": "api.js", "chat.js", "dialog.js", "dom.js", "main.js", "place.js", "team.js", "views.js";
    "text/css": "layout.css", "panels.css";
    "image/svg+xml": "icon.svg";
};

pub(super) fn routes(routes: &mut Routes) {
    routes.get("/", Need::Credential, async || Html(include_str!("index.html"))).get(
        "/assets/{name}",
        Need::Credential,
        file,
    );
}

async fn file(Path(wanted): Path<String>) -> Result<impl IntoResponse, Refusal> {
    let missing =
        || Refusal::new(StatusCode::NOT_FOUND, "there is no such file\nhelp: reload the page");
    let (_, kind, text) = FILES.iter().find(|(name, ..)| *name == wanted).ok_or_else(missing)?;
    Ok(([(CONTENT_TYPE, *kind)], *text))
}

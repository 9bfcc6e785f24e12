//! The few pages that work with no script, and with no credential.

use axum::response::{Html, IntoResponse, Response};
use nbs_store::accounts::{Offer, User};

use crate::serve::Refusal;

pub fn offer(offer: &Offer, present: Option<&User>) -> Html<String> {
    let (title, what, email) = match offer {
        Offer::SignIn(user) => {
            ("Sign in", format!("This signs you in as {user}."), user.email.as_ref())
        }
        Offer::Invitation { inviter, email, workspace, role } => {
            let name = &workspace.name;
            ("Join", format!("{inviter} invites {email} to {name}, as {role}."), Some(email))
        }
    };
    let other = present.filter(|user| user.email.as_ref() != email);
    let other = other.map(|user| paragraph(&format!("This browser is now signed in as {user}.")));
    let form = format!(r#"<form method="post"><button autofocus>{title}</button></form>"#);
    page(
        title,
        &[paragraph(&what), other.unwrap_or_default(), paragraph("The link works once."), form],
    )
}

/// The code is typed and not linked to, so that one click cannot sign in a stranger's terminal.
pub fn ask_for_code(user: &User) -> Html<String> {
    const FORM: &str = r#"<form method="post"><label>Code
<input name="code" required autofocus autocomplete="off" spellcheck="false"></label>
<button>Approve</button></form>"#;
    let what = format!(
        "Enter the code that `sb auth login` shows in your own terminal. It will act as {user}. \
         Never enter a code that someone has sent you."
    );
    page("Sign in a terminal", &[paragraph(&what), FORM.into()])
}

pub fn notice(title: &str, text: &str) -> Html<String> {
    page(title, &[paragraph(text)])
}

pub fn refusal(Refusal { status, message }: &Refusal) -> Response {
    let sentence = |line: &str| {
        let mut line = line.trim_start_matches("help: ").to_owned();
        line.get_mut(..1).map(str::make_ascii_uppercase);
        paragraph(&(line + "."))
    };
    let lines: Vec<_> = message.lines().map(sentence).collect();
    (*status, page(status.canonical_reason().unwrap_or("Refused"), &lines)).into_response()
}

fn page(title: &str, parts: &[String]) -> Html<String> {
    let body = parts.join("\n");
    Html(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · nbs</title>
<link rel="stylesheet" href="/signin.css">
<main>
<h1>{title}</h1>
{body}
</main>
"#
    ))
}

/// Text stays text, but for what is in backquotes, which is set as code.
fn paragraph(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    let parts = text.split('`').enumerate().map(|(index, part)| match index % 2 {
        0 => part.to_owned(),
        _ => format!("<code>{part}</code>"),
    });
    format!("<p>{}</p>", parts.collect::<String>())
}

//! How a request fails: a status, and `{"error": "the cause\nhelp: the next step"}`.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use nbs_store::{accounts, identity};
use serde_json::json;

use crate::failure::{Failure, INVALID};

/// Any error converts into one. Those of the stores have their own statuses, and others give 500.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    /// For logic that is shared with a command.
    pub fn of(failure: Failure) -> Self {
        Self::new(Self::status_of(&failure), failure.message())
    }

    pub fn status_of(failure: &Failure) -> StatusCode {
        match (failure.cause(), failure.cause()) {
            (Some(accounts::Error::Unauthenticated(_)), _) => StatusCode::UNAUTHORIZED,
            (Some(accounts::Error::Forbidden(_)), _) | (_, Some(identity::Error::Forbidden(_))) => {
                StatusCode::FORBIDDEN
            }
            (Some(accounts::Error::NotFound(_)), _) | (_, Some(identity::Error::NotFound(_))) => {
                StatusCode::NOT_FOUND
            }
            (Some(accounts::Error::Invalid(_)), _) | (_, Some(identity::Error::Invalid(_))) => {
                StatusCode::BAD_REQUEST
            }
            _ if failure.code() == INVALID => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::of(error.into().into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(json!({"error": self.message}))).into_response();
        // The guard makes a page of it for a browser.
        response.extensions_mut().insert(self);
        response
    }
}

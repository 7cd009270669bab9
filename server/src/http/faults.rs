//! The HTTP form of a fault, which is a failure of the server itself: a 5xx that reveals only the fault's id.

use crate::logged_error::LoggedError;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, IntoResponseParts, Response};

pub(super) const FAULT_HEADER: HeaderName = HeaderName::from_static("muster-fault");

pub(crate) trait FaultResponse {
    fn status(self) -> StatusCode;

    /// Marks a response as a fault that its route has already logged and worded, and adds the fault id as a header.
    fn marker(self) -> impl IntoResponseParts;
}

impl FaultResponse for LoggedError {
    fn status(self) -> StatusCode {
        if self.is_transient { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::INTERNAL_SERVER_ERROR }
    }

    fn marker(self) -> impl IntoResponseParts {
        ([(FAULT_HEADER, self.id())], axum::Extension(self))
    }
}

pub(super) fn plain_text_response(fault: LoggedError) -> Response {
    (fault.status(), fault.marker(), [(header::CACHE_CONTROL, "no-store")], format!("{fault}\n")).into_response()
}

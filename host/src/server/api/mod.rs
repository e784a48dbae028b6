//! The routes of the API. Their requests' types serve the command line too.

mod executions;
mod files;
mod jobs;
mod plugins;
mod tenants;

pub use executions::{Queued, Restart, Submission};
pub use jobs::Publication;
pub use tenants::{NewTenant, NewToken, Secret};

use super::access::Needs::{Either, Platform, Tenant};
use super::metrics;
use super::route::Route;
use crate::operator::Rank::{Admin, Operator, Viewer};

#[rustfmt::skip]
pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new("GET /api/me", Either(Viewer), "The caller's token", tenants::me),

        Route::new("GET /api/jobs", Tenant(Viewer), "List the published jobs", jobs::list),
        Route::new("POST /api/jobs", Tenant(Admin), "Publish a job", jobs::publish),
        Route::new("GET /api/jobs/{name}", Tenant(Viewer), "Read a job", jobs::read),
        Route::new("DELETE /api/jobs/{name}", Tenant(Admin), "Remove a job", jobs::remove),
        Route::new("POST /api/check", Tenant(Operator), "Check a job without running it", executions::check),
        Route::new("POST /api/preview", Tenant(Operator), "Show a job's first items", executions::preview),

        Route::new("GET /api/executions", Tenant(Viewer), "List executions, the newest first", executions::list),
        Route::new("POST /api/executions", Tenant(Operator), "Queue a job, or its resumption", executions::run),
        Route::new("GET /api/executions/{id}", Tenant(Viewer), "Show an execution", executions::show),
        Route::new("GET /api/executions/{id}/job", Tenant(Viewer), "Read its job", executions::job),
        Route::new("GET /api/executions/{id}/logs", Tenant(Viewer), "Read its log", executions::logs),
        Route::new("GET /api/executions/{id}/rejects", Tenant(Viewer), "Read its instance's rejects", executions::rejects),
        Route::new("GET /api/executions/{id}/progress", Tenant(Viewer), "Read its progress over time", executions::progress),
        Route::new("POST /api/executions/{id}/restart", Tenant(Operator), "Queue its restart", executions::restart),
        Route::new("POST /api/executions/{id}/stop", Tenant(Operator), "Stop it at a commit", executions::stop),
        Route::new("POST /api/executions/{id}/abandon", Tenant(Operator), "Give it up", executions::abandon),
        Route::new("POST /api/executions/{id}/swap", Tenant(Operator), "Move it to another version of a plugin", plugins::swap),
        Route::new("POST /api/executions/{id}/replay", Tenant(Operator), "Try the chunk that failed it", plugins::replay),
        Route::new("POST /api/purge", Tenant(Admin), "Delete old history", executions::purge),

        Route::new("GET /api/plugins", Tenant(Viewer), "List the pushed versions", plugins::list),
        Route::new("POST /api/plugins", Tenant(Admin), "Push a component", plugins::push),
        Route::new("GET /api/plugins/{reference}", Tenant(Viewer), "Inspect a plugin", plugins::inspect),
        Route::new("PUT /api/plugins/{reference}/default", Tenant(Admin), "Make a version its name's default", plugins::choose),

        Route::new("GET /api/files", Tenant(Viewer), "List the files", files::list),
        Route::new("GET /api/files/{*path}", Tenant(Viewer), "Download a file", files::get),
        Route::new("PUT /api/files/{*path}", Tenant(Operator), "Upload a file", files::put),
        Route::new("DELETE /api/files/{*path}", Tenant(Operator), "Delete a file", files::remove),

        Route::new("GET /api/schedules", Tenant(Viewer), "List the schedules", jobs::schedules),
        Route::new("PUT /api/schedules/{name}", Tenant(Admin), "Set a schedule", jobs::schedule),
        Route::new("DELETE /api/schedules/{name}", Tenant(Admin), "Remove a schedule", jobs::unschedule),

        Route::new("GET /api/usage", Tenant(Viewer), "Read quotas and usage", tenants::usage),
        Route::new("GET /api/audit", Either(Admin), "Read who did what, the newest first", tenants::audit),
        Route::new("GET /api/tokens", Either(Admin), "List the tokens", tenants::tokens),
        Route::new("POST /api/tokens", Either(Admin), "Create a token", tenants::create_token),
        Route::new("DELETE /api/tokens/{id}", Either(Admin), "Revoke a token", tenants::revoke),

        Route::new("GET /api/tenants", Platform(Viewer), "List the tenants", tenants::list),
        Route::new("POST /api/tenants", Platform(Admin), "Create a tenant", tenants::create),
        Route::new("PATCH /api/tenants/{name}", Platform(Admin), "Change a tenant's quotas", tenants::change),
        Route::new("GET /api/workers", Platform(Viewer), "List the workers that are alive", tenants::workers),
        Route::new("GET /metrics", Platform(Viewer), "Metrics, for Prometheus", metrics::metrics),
    ]
}

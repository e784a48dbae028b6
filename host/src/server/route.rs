//! A route, from which come both its handler and its part of the OpenAPI document.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Router;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::{Method, Uri};
use axum::response::Response;
use axum::routing::{MethodRouter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Server;
use super::access::Needs;
use super::body::{JsonArray, JsonBuffer, RequestBody};
use super::call::{self, Call};
use super::concurrency::RequestClass;
use crate::refusal::refuse;

/// Of a request's JSON, a job's text included.
const MAX_JSON: u64 = 2 << 20;

/// A parsed value takes many times the bytes of its text.
const MAX_JSON_VALUES: usize = 10_000;

pub struct Json<T>(pub T);
pub struct Query<T>(pub T);

/// A request's query and its body.
pub struct Bytes<Q>(pub Q, pub RequestBody);

/// What a handler takes.
pub trait Input: Sized + Send + 'static {
    /// Whether the request counts as an upload, however short its body is.
    const IS_UPLOAD: bool = false;

    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator);
    fn read(uri: &Uri, body: RequestBody) -> impl Future<Output = Result<Self>> + Send;
}

/// What a handler gives.
pub trait Output: Send + 'static {
    fn describe(schemas: &mut SchemaGenerator) -> Value;
    fn respond(self) -> Result<Response>;
}

impl Input for () {
    fn describe(_: &mut Value, _: &mut SchemaGenerator) {}

    async fn read(_: &Uri, _: RequestBody) -> Result<()> {
        Ok(())
    }
}

/// An empty body is an empty object.
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Json<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        operation["requestBody"] =
            json!({ "content": { "application/json": { "schema": schemas.subschema_for::<T>() } } });
    }

    async fn read(_: &Uri, body: RequestBody) -> Result<Self> {
        let check_length = |length| {
            if length > MAX_JSON {
                refuse!(TooLarge: "the request's JSON is larger than the limit of {} MiB", MAX_JSON >> 20);
            }
            Ok(())
        };
        let bytes = body.read_to_end(check_length).await?;
        let value: Value =
            serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).context("the body is not JSON")?;
        if count_values(&value) > MAX_JSON_VALUES {
            refuse!(TooLarge: "the request's JSON has more than the limit of {MAX_JSON_VALUES} values");
        }
        ensure!(!has_nul(&value), "the request holds the character NUL");
        Ok(Self(serde_json::from_value(value)?))
    }
}

fn count_values(value: &Value) -> usize {
    1 + match value {
        Value::Array(elements) => elements.iter().map(count_values).sum(),
        Value::Object(members) => members.values().map(count_values).sum(),
        _ => 0,
    }
}

/// PostgreSQL would refuse it.
fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(all) => all.iter().any(has_nul),
        Value::Object(all) => all.iter().any(|(key, value)| key.contains('\0') || has_nul(value)),
        _ => false,
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Input for Query<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let schema = T::json_schema(schemas);
        for (name, schema) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let parameter = json!({ "name": name, "in": "query", "schema": schema });
            operation["parameters"].as_array_mut().into_iter().for_each(|all| all.push(parameter.clone()));
        }
    }

    async fn read(uri: &Uri, _: RequestBody) -> Result<Self> {
        parse_query(uri).map(Self)
    }
}

fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    let axum::extract::Query(query) = axum::extract::Query::try_from_uri(uri).map_err(|why| anyhow!("{why}"))?;
    Ok(query)
}

impl<Q: DeserializeOwned + JsonSchema + Send + 'static> Input for Bytes<Q> {
    const IS_UPLOAD: bool = true;

    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        Query::<Q>::describe(operation, schemas);
        operation["requestBody"] = json!({ "content": { "application/octet-stream": {} } });
    }

    async fn read(uri: &Uri, body: RequestBody) -> Result<Self> {
        Ok(Self(parse_query(uri)?, body))
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for Json<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        json!({ "application/json": { "schema": schemas.subschema_for::<T>() } })
    }

    fn respond(self) -> Result<Response> {
        let mut buffer = JsonBuffer::new();
        buffer.write_text(&serde_json::to_string(&self.0)?)?;
        buffer.into_response()
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output for JsonArray<T> {
    fn describe(schemas: &mut SchemaGenerator) -> Value {
        <Json<Vec<T>> as Output>::describe(schemas)
    }

    fn respond(self) -> Result<Response> {
        self.into_response()
    }
}

impl Output for Response {
    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({ "*/*": {} })
    }

    fn respond(self) -> Result<Response> {
        Ok(self)
    }
}

pub struct Route {
    method: Method,
    path: &'static str,
    needs: Needs,
    summary: &'static str,
    describe: fn(&mut Value, &mut SchemaGenerator),
    handler: MethodRouter<Arc<Server>>,
}

impl Route {
    /// `line` is a method and a path, as in `GET /api/jobs/{name}`.
    pub fn new<I: Input, O: Output, F: Future<Output = Result<O>> + Send + 'static>(
        line: &'static str,
        needs: Needs,
        summary: &'static str,
        handle: fn(Call, I) -> F,
    ) -> Self {
        let (method, path) = line.split_once(' ').expect("a route has a method and a path");
        let method: Method = method.parse().expect("a route starts with a method");
        let handler = async move |State(server): State<Arc<Server>>, request: Request| {
            let (mut parts, body) = request.into_parts();
            let admitted = async {
                let Some(token) = server.token(&parts.headers).await? else { return Ok(None) };
                server.admit(&token, &parts.headers, needs).await.map(|operator| Some((token, operator)))
            };
            let (token, operator) = match admitted.await {
                Ok(Some(admitted)) => admitted,
                Ok(None) => return call::no_token(),
                Err(error) => return call::failure(&error),
            };
            let answer = async {
                ensure!(!parts.uri.to_string().contains("%00"), "the URL holds the character NUL");
                let Path(path) =
                    Path::<HashMap<_, _>>::from_request_parts(&mut parts, &()).await.map_err(|why| anyhow!("{why}"))?;
                let body = RequestBody::new(body, operator.get_idle_timeout());
                let class =
                    if I::IS_UPLOAD { RequestClass::Upload } else { RequestClass::from_body_length(body.length) };
                let permit = server.concurrency_limits.acquire_permit(&token.tenant, class)?;
                let input = I::read(&parts.uri, body).await?;
                // A change and its audit are not cut short by a caller that hangs up.
                let handling = handle(Call { server, operator: operator.clone(), token, path }, input);
                let (output, permit) = tokio::spawn(async move { (handling.await, permit) }).await?;
                anyhow::Ok(permit.attach_to(output?.respond()?))
            };
            answer.await.unwrap_or_else(|error| call::failure(&error))
        };
        let describe = |operation: &mut Value, schemas: &mut SchemaGenerator| {
            I::describe(operation, schemas);
            operation["responses"]["200"] = json!({ "description": "Done.", "content": O::describe(schemas) });
        };
        let handler = on(method.clone().try_into().expect("axum knows the method"), handler);
        Self { method, path, needs, summary, describe, handler }
    }

    pub fn add_to(self, router: Router<Arc<Server>>) -> Router<Arc<Server>> {
        router.route(self.path, self.handler)
    }
}

pub fn openapi(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    for Route { method, path, needs, summary, describe, .. } in routes {
        let path = path.replace('*', "");
        let names = path.split(['{', '}']).skip(1).step_by(2);
        let parameters =
            names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let (role, of) = match needs {
            Needs::Tenant(role) => (role, "a tenant"),
            Needs::Platform(role) => (role, "the platform"),
            Needs::Either(role) => (role, "a tenant or the platform"),
        };
        let mut operation = json!({
            "summary": summary,
            "description": format!("It takes the role {role} of {of}."),
            "parameters": parameters.collect::<Vec<_>>(),
            "responses": { "4XX": { "description": "Refused, and nothing has changed. `error` says why." } },
        });
        describe(&mut operation, &mut schemas);
        paths[path][method.as_str().to_lowercase()] = operation;
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Batchbox", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "schemas": schemas.take_definitions(true),
        },
    })
}

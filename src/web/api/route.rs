//! One route: who may call it, what it costs, what handles it, and what the OpenAPI document says of it.

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::call::Call;
use super::sdk::SdkVersion;
use crate::actions::Engine;
use crate::domain::error::Result;
use crate::domain::rights::Access;
use crate::web::class::Class;
use crate::web::http::Response;

#[derive(Clone, Copy)]
pub enum Handler {
    Public(fn(&Engine) -> Result<Response>),
    Guarded(Access, fn(&Call) -> Result<Response>),
}

pub type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

pub struct Route {
    pub method: &'static str,
    pub path: String,
    pub summary: &'static str,
    pub handler: Handler,
    pub class: Class,
    pub takes_poller_token: bool,
    pub query: Vec<&'static str>,
    pub body: Option<SchemaOf>,
    pub replies: Vec<(u16, Option<SchemaOf>)>,
    /// Svix's SDKs before this version get a 204 for a 200.
    pub is_bare_before: Option<SdkVersion>,
}

impl Route {
    pub fn new(method: &'static str, path: String, summary: &'static str, handler: Handler) -> Route {
        Route {
            method,
            path,
            summary,
            handler,
            class: Class::Quick,
            takes_poller_token: false,
            query: Vec::new(),
            body: None,
            replies: Vec::new(),
            is_bare_before: None,
        }
    }

    pub fn class(self, class: Class) -> Route {
        Route { class, ..self }
    }

    pub fn for_pollers(self) -> Route {
        Route { takes_poller_token: true, class: Class::Search, ..self }
    }

    /// Names separated by spaces. `openapi` knows each one's type.
    pub fn query(mut self, names: &'static str) -> Route {
        self.query.extend(names.split(' '));
        self
    }

    pub fn takes<T: JsonSchema>(self) -> Route {
        Route { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub fn gives<T: JsonSchema>(mut self, status: u16) -> Route {
        self.replies.push((status, Some(SchemaGenerator::subschema_for::<T>)));
        self
    }

    pub fn gives_nothing_to_sdks_before(self, version: SdkVersion) -> Route {
        Route { is_bare_before: Some(version), ..self.gives_plain(204) }
    }

    /// A reply that is not JSON, or has no body.
    pub fn gives_plain(mut self, status: u16) -> Route {
        self.replies.push((status, None));
        self
    }
}

//! What an attempt does as a browser would: it sends and keeps cookies, and follows redirects.
//!
//! An attempt that meets neither gets no further than the first line of each step.

use std::sync::{Arc, Mutex};

use http::header::COOKIE;

use super::context::ClientContext;
use super::cookies::Jar;
use super::reply_reader::ReplyReader;
use super::routes::Route;
use super::state::ClientState;
use crate::engine::live::http::{Header, Request};
use crate::engine::lock;
use crate::metrics::{ClientEvent, MOST_REDIRECTS, Unfollowed};
use crate::model::request;
use crate::policy::outcome::any_matches;

pub struct Browser<'a> {
    context: &'a ClientContext,
    client: u32,
    group: u8,
    kind: u8,
    redirects: u8,
    /// Absent until its client has been given a cookie.
    jar: Option<Arc<Mutex<Jar>>>,
}

impl<'a> Browser<'a> {
    pub fn new(context: &'a ClientContext, request: &request::Request) -> Self {
        let &request::Request { client, group, kind, .. } = request;
        Self { context, client, group, kind, redirects: 0, jar: None }
    }

    #[inline]
    pub fn find_jar(&mut self, state: &ClientState) {
        if let jars @ [_, ..] = state.jars.dense() {
            self.jar = jars.get(self.slot() as usize).cloned().flatten();
        }
    }

    /// Puts the client's cookies among the `extra` headers. HTTP/1.1 allows one `Cookie`, so a
    /// request that has its own is given back without it.
    #[inline]
    pub fn add_cookies(&self, request: &Request, extra: &mut Vec<Header>) -> Option<Box<Request>> {
        let jar = self.jar.as_ref()?;
        let (bare, written) = self.route().has_cookies.then(|| request.take_cookies()).unzip();
        let header = lock(jar).header(request.path_and_query(), &written.unwrap_or_default());
        extra.retain(|header| header.0 != COOKIE);
        extra.extend((!header.is_empty()).then_some((COOKIE, header)));
        bare.map(Box::new)
    }

    #[inline]
    pub fn keep_cookies<'l>(&mut self, request: &Request, lines: impl Iterator<Item = &'l [u8]>) {
        for line in lines {
            let (context, slot) = (self.context, self.slot());
            if !context.settings.groups[usize::from(self.group)].cookies {
                return;
            }
            let shared =
                || Arc::clone(context.state().jars.at(slot.into()).get_or_insert_default());
            let jar = self.jar.get_or_insert_with(shared);
            let kept = lock(jar).set(line, &context.routes.site, request.path_and_query());
            if let Err(fault) = kept {
                self.count(ClientEvent::CookieRefused(fault));
            }
        }
    }

    /// The attempt's next request, if the reply is a redirect that it follows.
    #[inline]
    pub fn follow(&mut self, request: &Request, reply: &mut ReplyReader) -> Option<Box<Request>> {
        let status = reply.status().filter(|it| matches!(it, 301..=303 | 307 | 308))?;
        let (route, routes) = (self.route(), &self.context.routes);
        let location =
            routes.site.locate(request.path_and_query(), reply.content.header("location"));
        let why = match location {
            Err(why) => why,
            Ok(_) if !route.follows_redirects => Unfollowed::NotAsked,
            Ok(_) if self.redirects == MOST_REDIRECTS => Unfollowed::TooMany,
            Ok(to) => {
                self.redirects += 1;
                self.count(ClientEvent::RedirectFollowed);
                reply.next_reply();
                return Some(Box::new(request.redirected(status, to.expose())));
            }
        };
        let (outcome, group) =
            (reply.reply().outcome, &self.context.settings.groups[usize::from(self.group)]);
        let is_expected = outcome.is_success()
            || group.first_kind != Some(self.kind) && any_matches(&group.login_again_on, outcome);
        if !is_expected && !self.context.identity.built_in {
            let request = routes.are_named.then(|| route.kind.clone());
            self.count(ClientEvent::RedirectNotFollowed { request, why });
        }
        None
    }

    fn route(&self) -> &'a Route {
        self.context.routes.of(self.kind)
    }

    fn slot(&self) -> u32 {
        self.context.slot(self.group, self.client)
    }

    fn count(&self, event: ClientEvent) {
        self.context.state().generator.count_event(event, 1);
    }
}

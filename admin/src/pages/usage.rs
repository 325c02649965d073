use askama::Template;
use jiff::ToSpan;
use jiff::civil::Date;
use remote_llm_protocol::http::Page;
use remote_llm_store::{Scope, UserId};
use remote_llm_web::PathParameters;
use remote_llm_web::usage::Report;

use super::form::Form;
use super::visit::Visit;
use super::{ROWS_PER_PAGE, Rendered, assets, render, rows, show, typed};
use crate::export::usage::Split;
use crate::operations::usage::{Days, Share, UserUsage};

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    visit: Visit,
    form: Form,
    /// The label of each ready-made range, and its query.
    ranges: [(&'static str, String); 3],
    query: String,
    usage: Option<(Report, Page<UserUsage>)>,
    /// By group and by project: the word for one, its heading, and the rows.
    shares: Vec<(&'static str, &'static str, Vec<Share>)>,
}

pub async fn show(mut visit: Visit) -> Rendered {
    let paging = visit.read_query();
    let (admin, mut form) = (&visit.admin, Form::default());
    let [from, to] = ["from", "to"].map(|name| {
        form.fill(name, visit.parameter(name));
        form.read(name, typed::optional(typed::day))
    });
    let (mut usage, mut shown, mut shares) = (None, String::new(), Vec::new());
    if let (Some(from), Some(to)) = (from, to)
        && let Some(span) = form.attempt("to", admin.span(Days { from, to }).await)?
    {
        let (from, to) = Days { from, to }.resolve(visit.now, &visit.settings.time_zone);
        (form, shown) = (Form::default(), query(from, to));
        form.fill("from", from);
        form.fill("to", to);
        usage = Some((
            admin.report(&Scope::Account, span).await?,
            admin.usage_by_user(span, rows(paging)).await?,
        ));
        shares.push(("group", "Group", admin.usage_by_group(span).await?));
        shares.push(("project", "Project", admin.usage_by_project(span).await?));
    }
    let today = visit.local(&visit.now).date();
    let last_month = today.first_of_month() - 1.month();
    let ranges = [
        ("This month", query(today.first_of_month(), today)),
        ("Last month", query(last_month, last_month.last_of_month())),
        ("30 days", query(today - 29.days(), today)),
    ];
    render(form.status(), &UsagePage { visit, form, ranges, query: shown, usage, shares })
}

pub async fn export(mut visit: Visit) -> Rendered {
    let Split { by } = visit.read_query();
    let day = |name| typed::optional(typed::day)(&visit.parameter(name));
    Ok(visit.admin.export_usage(Days { from: day("from")?, to: day("to")? }, by).await?)
}

pub async fn export_periods(visit: Visit, PathParameters(id): PathParameters<UserId>) -> Rendered {
    Ok(visit.admin.export_periods(&id).await?)
}

fn query(from: Date, to: Date) -> String {
    format!("from={from}&to={to}")
}

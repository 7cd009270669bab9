//! Redirects the addresses of BOINC's pages to muster's. Only an id or a name is kept from the query, because some
//! queries carry an account key.

use crate::http::site::request::{WebRequest, url_encode};
use crate::http::site::response::{PageError, PageResult, redirect};

/// Each entry holds BOINC's page names, a query parameter and muster's route. The first match is used. An entry with a
/// parameter matches only if the query has it, and its value replaces the `{}` in the route.
const REDIRECTS: &[(&[&str], &str, &str)] = &[
    (&["index.php"], "", ""),
    (&["home.php", "account_finish.php", "welcome.php"], "", "home"),
    (&["login_form.php", "login_auth.php"], "", "login"),
    (&["logout.php"], "", "logout"),
    (&["create_account_form.php", "signup.php", "join.php"], "", "signup"),
    (&["get_passwd.php", "mail_passwd.php"], "", "forgot"),
    (&["edit_email_form.php", "edit_passwd_form.php", "edit_user_info_form.php", "weak_auth.php"], "", "account"),
    (&["delete_account_request.php"], "", "account"),
    (&["prefs.php", "prefs_edit.php"], "", "preferences"),
    (&["view_profile.php"], "userid", "users/{}"),
    (&["hosts_user.php"], "userid", "users/{}/computers"),
    (&["hosts_user.php"], "", "computers"),
    (&["show_host_detail.php"], "hostid", "computers/{}"),
    (&["results.php"], "hostid", "computers/{}/tasks"),
    (&["result.php"], "result_name", "tasks/{}"),
    (&["results.php", "result.php", "pending.php"], "", "tasks"),
    (&["team_display.php", "team_members.php", "team_join_form.php"], "teamid", "teams/{}"),
    (&["team.php", "team_search.php", "team_create_form.php"], "", "teams"),
    (&["top_users.php", "stats.php"], "", "leaders"),
    (&["top_teams.php"], "", "leaders/teams"),
    (&["top_hosts.php"], "", "leaders/computers"),
    (&["workunit.php"], "wuid", "admin/batches?job={}"),
    (&["apps.php"], "", "apps"),
    (&["old_news.php"], "", "news"),
    (&["rss_main.php"], "", "notices.php"),
    (&["info.php", "user_agreetermsofuse.php"], "", "terms"),
];

pub(crate) async fn forward(web: WebRequest) -> PageResult {
    let fits = |(addresses, parameter, _): &&(&[&str], &str, &str)| {
        addresses.contains(&web.path_parameter.as_str())
            && (parameter.is_empty() || !web.query.text(parameter).is_empty())
    };
    let (_, parameter, route) = REDIRECTS.iter().find(fits).ok_or(PageError::NotFound)?;
    redirect(route.replace("{}", &url_encode(web.query.text(parameter))))
}

-- The columns of a BOINC project that the tests fill, and few others, as an old project lacks many.
CREATE TABLE platform (id INT PRIMARY KEY, name TEXT, user_friendly_name TEXT, deprecated INT);
CREATE TABLE app (id INT PRIMARY KEY, name TEXT, user_friendly_name TEXT, min_avg_pfc DOUBLE, target_nresults INT);
CREATE TABLE app_version (
    id INT PRIMARY KEY, appid INT, version_num INT, platformid INT, plan_class TEXT, xml_doc BLOB, deprecated INT,
    pfc_n DOUBLE, pfc_avg DOUBLE
);
CREATE TABLE team (
    id INT PRIMARY KEY, create_time INT, userid INT, name TEXT, url TEXT, country TEXT, type INT, joinable INT,
    total_credit DOUBLE
);
CREATE TABLE team_delta (userid INT, teamid INT, timestamp INT, joining INT, total_credit DOUBLE);
CREATE TABLE user (
    id INT PRIMARY KEY AUTO_INCREMENT, create_time INT, email_addr TEXT, name TEXT, authenticator TEXT, passwd_hash TEXT,
    cross_project_id TEXT, teamid INT, show_hosts INT, project_prefs BLOB, total_credit DOUBLE, expavg_credit DOUBLE,
    expavg_time DOUBLE
) AUTO_INCREMENT = 9000;
CREATE TABLE consent_type (id INT PRIMARY KEY, shortname TEXT, enabled INT);
CREATE TABLE consent (id INT PRIMARY KEY, userid INT, consent_type_id INT, consent_time INT, consent_flag INT);
CREATE TABLE credit_user (userid INT, appid INT, njobs INT, total DOUBLE, expavg DOUBLE, credit_type INT);
CREATE TABLE user_deleted (userid INT PRIMARY KEY, public_cross_project_id TEXT, create_time DOUBLE);
CREATE TABLE host (
    id INT PRIMARY KEY, create_time INT, userid INT, rpc_seqno INT, rpc_time INT, domain_name TEXT, host_cpid TEXT,
    serialnum TEXT, p_ncpus INT, p_fpops DOUBLE, max_results_day INT, total_credit DOUBLE
);
CREATE TABLE host_app_version (
    host_id INT, app_version_id INT, pfc_n DOUBLE, pfc_avg DOUBLE, max_jobs_per_day INT, consecutive_valid INT
);
CREATE TABLE user_submit (user_id INT PRIMARY KEY, quota DOUBLE, submit_all INT);
CREATE TABLE batch (id INT PRIMARY KEY, user_id INT, app_id INT, name TEXT, state INT, create_time INT);
CREATE TABLE assignment (id INT PRIMARY KEY, workunitid INT, target_type INT, target_id INT, multi INT);
CREATE TABLE workunit (
    id INT PRIMARY KEY, create_time INT, appid INT, name TEXT, xml_doc BLOB, batch INT, canonical_resultid INT,
    canonical_credit DOUBLE,
    error_mask INT, assimilate_state INT, file_delete_state INT, min_quorum INT DEFAULT 2, target_nresults INT DEFAULT 2,
    max_error_results INT DEFAULT 3, max_total_results INT DEFAULT 10, max_success_results INT DEFAULT 6,
    rsc_fpops_est DOUBLE DEFAULT 4e11, rsc_fpops_bound DOUBLE DEFAULT 1e15, rsc_memory_bound DOUBLE DEFAULT 1e7,
    rsc_disk_bound DOUBLE DEFAULT 1e7, delay_bound INT DEFAULT 86400, result_template_file TEXT DEFAULT 'templates/out',
    mod_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP
);
CREATE TABLE result (
    id INT PRIMARY KEY, workunitid INT, name TEXT, server_state INT, outcome INT, validate_state INT, hostid INT,
    userid INT, teamid INT, app_version_id INT, sent_time INT, report_deadline INT, received_time INT,
    elapsed_time DOUBLE, flops_estimate DOUBLE, granted_credit DOUBLE, xml_doc_in BLOB, stderr_out BLOB,
    file_delete_state INT, mod_time TIMESTAMP DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP, KEY (workunitid)
);
CREATE TABLE msg_from_host (id INT PRIMARY KEY, create_time INT, hostid INT, variety TEXT, handled INT, xml TEXT);
CREATE TABLE msg_to_host (id INT PRIMARY KEY, create_time INT, hostid INT, variety TEXT, handled INT, xml TEXT);
CREATE TABLE post (id INT PRIMARY KEY, content TEXT);

<?xml version="1.0" encoding="UTF-8"?>
<!-- This project's settings, in BOINC's format. A running server applies a saved change within a second. -->
<boinc>
    <config>
        <!-- The address that clients attach to. Once the project has been served, change it with "muster set-url". -->
        <master_url>{master_url}</master_url>
        <long_name>{name}</long_name>
        <!-- The description on the front page. Terms of use go in the file terms_of_use.txt. -->
        <!-- <description>We search for new medicines.</description> -->

        <!-- For HTTPS, give the PEM files, or the address of a reverse proxy. -->
        <!-- <tls_certificate>fullchain.pem</tls_certificate> <tls_key>keys/privkey.pem</tls_key> -->
        <!-- <trusted_proxy>127.0.0.1</trusted_proxy> -->
        <!-- The mail server and sender for password reset links. -->
        <!-- <smtp_url>smtps://USER:PASSWORD@mail.example.org</smtp_url> <mail_from>admin@example.org</mail_from> -->

        <!-- Where the project keeps its data; by default, in this folder. Editing these does not move the data. -->
        {database}
        {storage}

        <!-- How many instances of a task must agree, for apps that are added without a quorum. -->
        <default_quorum>{quorum}</default_quorum>
        <!-- Never send two instances of a task to one user, or to one computer. -->
        <one_result_per_user_per_wu>{public}</one_result_per_user_per_wu>
        <one_result_per_host_per_wu>{trusted}</one_result_per_host_per_wu>

        <!-- With 1, only "muster user add" makes accounts. -->
        <disable_account_creation>{trusted}</disable_account_creation>
        <!-- With 1, signing up requires a code from "muster invitation create". -->
        <invitation_required>0</invitation_required>

        <!-- Seconds that a client must wait between two requests for work. -->
        <min_sendwork_interval>0</min_sendwork_interval>
        <!-- The maximum number of tasks in one reply, per core. -->
        <max_wus_to_send>50</max_wus_to_send>
        <!-- The daily task limit per core or GPU, for a computer and version. Errors lower it, valid tasks raise it. -->
        <daily_result_quota>500</daily_result_quota>
        <!-- The maximum tasks in progress on a computer, per core and per GPU. config_aux.xml sets per-app limits. -->
        <!-- <max_wus_in_progress>20</max_wus_in_progress> -->
        <!-- <max_wus_in_progress_gpu>20</max_wus_in_progress_gpu> -->
        <!-- Seconds that clients stay away when the database cannot be reached. -->
        <maintenance_delay>60</maintenance_delay>

        <!-- Send a task again if its computer has lost it; tell a computer to drop a task that is no longer needed. -->
        <resend_lost_results>1</resend_lost_results>
        <send_result_abort>1</send_result_abort>

        <!-- Allow tasks for chosen computers, tasks for every computer, and messages to running tasks. -->
        <enable_assignment>1</enable_assignment>
        <enable_assignment_multi>1</enable_assignment_multi>
        <msg_to_host>1</msg_to_host>

        <!-- A task's files stay until its submitter releases them. This deletes them that many days after the submitter
             has fetched the outputs, or the task has failed. -->
        <!-- <keep_fetched_days>30</keep_fetched_days> -->
        <!-- Days that tasks stay in the database after their files are gone. -->
        <keep_finished_days>30</keep_finished_days>
        <!-- How much each submitter may store; by default a quarter of the file store's disk. -->
        <!-- <max_submitter_storage>500G</max_submitter_storage> -->

        <!-- Statistics sites are not told who owns a computer, unless its owner allows that. -->
        <enable_privacy_by_default>1</enable_privacy_by_default>
    </config>
</boinc>

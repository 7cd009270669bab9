<?xml version="1.0" encoding="UTF-8"?>
<!-- This project's settings, in BOINC's format. A running server takes up a saved change within a second. -->
<boinc>
    <config>
        <!-- The address that clients attach to. Settle it before any do: to a client, another address is
             another project. A change takes a restart. -->
        <master_url>{master_url}</master_url>
        <long_name>{name}</long_name>

        <!-- Where the project keeps its data; by default, in this folder. Editing these moves nothing. -->
        {database}
        {storage}

        <!-- How many instances of a task must agree, for apps that are added without a quorum. -->
        <default_quorum>{quorum}</default_quorum>
        <!-- Never send two instances of a task to one user, or to one computer. -->
        <one_result_per_user_per_wu>{public}</one_result_per_user_per_wu>
        <one_result_per_host_per_wu>{trusted}</one_result_per_host_per_wu>

        <!-- With 1, only "muster user add" makes accounts. -->
        <disable_account_creation>{trusted}</disable_account_creation>

        <!-- Seconds after which a client calls again. Without it, one that found no work may stay away for a day. -->
        <next_rpc_delay>{next_call}</next_rpc_delay>
        <!-- Seconds that a client must wait between two requests for work. -->
        <min_sendwork_interval>0</min_sendwork_interval>
        <!-- The most tasks in one reply, per core. -->
        <max_wus_to_send>50</max_wus_to_send>
        <!-- Seconds that clients stay away when the database cannot be reached. -->
        <maintenance_delay>60</maintenance_delay>

        <!-- Send a task again if its computer has lost it; tell a computer to drop a task that is no longer needed. -->
        <resend_lost_results>1</resend_lost_results>
        <send_result_abort>1</send_result_abort>
    </config>
</boinc>

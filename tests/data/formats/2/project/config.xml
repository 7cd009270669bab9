<boinc>
<config>
<long_name>Sums</long_name>
<master_url>http://127.0.0.1:20001/sums/</master_url>
<download_url>http://127.0.0.1:20001/sums/download</download_url>
<upload_url>http://127.0.0.1:20001/sums_cgi/file_upload_handler</upload_url>
<uldl_dir_fanout>64</uldl_dir_fanout><daily_result_quota>100</daily_result_quota>
<one_result_per_user_per_wu/><msg_to_host/><enable_assignment/><max_inline_output>8B</max_inline_output>
        <keep_finished_days>36500</keep_finished_days>
<enable_assignment_multi/>
</config>
<daemons>
<daemon><cmd>sample_bitwise_validator --app sum</cmd></daemon>
<daemon><cmd>file_deleter</cmd></daemon>
</daemons>
<tasks><task><cmd>true</cmd><period>1 day</period></task></tasks></boinc>

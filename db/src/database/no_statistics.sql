-- Stops PostgreSQL from keeping statistics of the values in muster's tables. Setting a column's type, even to the
-- one that it has, is the only way for a table's owner to remove the statistics that were gathered before.
DO $$
DECLARE change text;
BEGIN
    FOR change IN
        SELECT format('ALTER TABLE %s %s', attrelid::regclass, string_agg(
            format('ALTER %I SET STATISTICS 0', attname) || CASE WHEN attname = ANY (described)
                THEN format(', ALTER %I TYPE %s', attname, format_type(atttypid, atttypmod)) ELSE '' END, ', '))
        FROM (
            SELECT to_regclass(name) AS relation,
                ARRAY(SELECT attname FROM pg_stats WHERE schemaname = current_schema AND tablename = name) AS described
            FROM unnest(CAST(ARRAY[{tables}] AS name[])) AS name OFFSET 0
        ) AS tables JOIN pg_attribute ON attrelid = relation
        WHERE attnum > 0 AND NOT attisdropped AND attstattarget IS DISTINCT FROM 0 GROUP BY attrelid
    LOOP
        BEGIN
            EXECUTE change;
        -- PostgreSQL refuses to set the type of a column that an admin's view uses. That table keeps its statistics.
        EXCEPTION WHEN feature_not_supported THEN NULL;
        END;
    END LOOP;
END $$

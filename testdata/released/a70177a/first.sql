/*M!999999\- enable the sandbox mode */ 
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_marks` (
  `mark` bigint(20) NOT NULL,
  PRIMARY KEY (`mark`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_nodes` (
  `node` bigint(20) NOT NULL,
  `version` bigint(20) NOT NULL,
  `format` int(11) NOT NULL,
  `layout` varchar(255) NOT NULL,
  `until_tick` bigint(20) NOT NULL,
  `holder` varchar(64) NOT NULL,
  `host` varchar(255) NOT NULL,
  `process` bigint(20) NOT NULL,
  `since_ms` bigint(20) NOT NULL,
  PRIMARY KEY (`node`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_nodes` VALUES (-1,1,1,'time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z',0,'AMA56FSCV4LKNERCPUX6BOB2J3','',0,1798717291771);
INSERT INTO `gormflake_nodes` VALUES (73,3,1,'time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z',63027715575,'DP5OXPOIPQUNTLGIAV33AZPS3W','example',21857,1798717291778);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_placement` (
  `name` varchar(191) NOT NULL,
  `format` int(11) NOT NULL,
  `body` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_placement` VALUES ('broadcast:plans',2,'{\"name\":\"plans\",\"broadcast\":true}');
INSERT INTO `gormflake_placement` VALUES ('cluster',2,'{\"id\":\"GOGXVJBMRJV7CVT37ABLATXXIQ\",\"generation\":2,\"state\":\"active\",\"database\":0,\"layout\":\"time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z\",\"owners\":[1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2,1,2],\"names\":[\"home\",\"a\",\"b\",\"c\",\"d\"]}');
INSERT INTO `gormflake_placement` VALUES ('lease_store',1,'AMA56FSCV4LKNERCPUX6BOB2J3');
INSERT INTO `gormflake_placement` VALUES ('move',2,'{\"from\":[1],\"to\":[3,4],\"owners\":[3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2],\"generation\":2,\"names\":[\"home\",\"a\",\"b\",\"c\",\"d\"],\"stage\":\"copied\",\"furnished\":[3,4],\"tables\":[\"members\"],\"shapes\":{\"1\":{\"table members\":\"d31336827fcc\",\"table plans\":\"6927395cf161\"}},\"filled\":{\"3\":\"0bc126f517b7\",\"4\":\"0bc126f517b7\"},\"rows\":2,\"cursor\":{\"source\":1,\"table\":0,\"rows\":2}}');
INSERT INTO `gormflake_placement` VALUES ('table:members',1,'{\"name\":\"members\",\"key\":{\"name\":\"id\"}}');
INSERT INTO `gormflake_placement` VALUES ('unique:321b25786a3a9ab3',2,'{\"table\":\"members\",\"index\":\"idx_members_email\",\"claims\":\"gormflake_unique_idx_members_email_elllyv\",\"columns\":[{\"name\":\"email\",\"type\":\"varchar(50)\",\"charset\":\"utf8mb4\",\"collation\":\"utf8mb4_general_ci\",\"nullable\":true}],\"ready\":true}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_unique_idx_members_email_elllyv` (
  `email` varchar(50) NOT NULL,
  `gormflake_slot` smallint(6) NOT NULL,
  `gormflake_token` bigint(20) NOT NULL,
  `gormflake_mark` bigint(20) NOT NULL,
  `gormflake_turn` bigint(20) NOT NULL DEFAULT 0,
  UNIQUE KEY `idx_members_email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m0',0,3925952973571671732,3772183566813985816,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m1',1,4561031068655396230,3772183566846639933,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m2',2,1042492897112161820,3772183566860305882,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m3',3,3223865476348424424,3772183566868550670,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m4',4,4447987094067376109,3772183573742684235,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m5',5,598830671295113149,3772183573825666265,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m6',6,1934246680678370296,3772183573945771778,0);
INSERT INTO `gormflake_unique_idx_members_email_elllyv` VALUES ('m7',7,215583533772927021,3772183573980842063,0);
SET @saved_cs_client     = @@character_set_client;
SET character_set_client = utf8mb4;
/*!50001 CREATE VIEW `members` AS SELECT
 NULL AS `gormflake_moved` */;
SET character_set_client = @saved_cs_client;
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `plans` (
  `id` bigint(20) NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `plans` VALUES (1,'free');
/*!50001 DROP VIEW IF EXISTS `members`*/;
/*!50001 SET @saved_cs_client          = @@character_set_client */;
/*!50001 SET @saved_cs_results         = @@character_set_results */;
/*!50001 SET @saved_col_connection     = @@collation_connection */;
/*!50001 SET character_set_client      = utf8mb4 */;
/*!50001 SET character_set_results     = utf8mb4 */;
/*!50001 SET collation_connection      = utf8mb4_general_ci */;
/*!50001 CREATE ALGORITHM=UNDEFINED */
/*!50013 DEFINER=`root`@`localhost` SQL SECURITY INVOKER */
/*!50001 VIEW `members` AS select 1 AS `gormflake_moved` from DUAL  where ~0 + octet_length('gormflake: this table has moved to other databases') */;
/*!50001 SET character_set_client      = @saved_cs_client */;
/*!50001 SET character_set_results     = @saved_cs_results */;
/*!50001 SET collation_connection      = @saved_col_connection */;

/*M!999999\- enable the sandbox mode */ 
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
INSERT INTO `gormflake_nodes` VALUES (-1,1,1,'time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z',0,'6FXN76A6QUEAX4I7XLDBA4NJX6','',0,1798717291337);
INSERT INTO `gormflake_nodes` VALUES (401,3,1,'time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z',63027691569,'','example',21857,1798717291344);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_placement` (
  `name` varchar(191) NOT NULL,
  `format` int(11) NOT NULL,
  `body` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_placement` VALUES ('cluster',1,'{\"id\":\"36HQA6AFOZ6XU66OW2VZTNHV4F\",\"generation\":1,\"state\":\"active\",\"database\":0,\"layout\":\"time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z\",\"owners\":[0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1]}');
INSERT INTO `gormflake_placement` VALUES ('lease_store',1,'6FXN76A6QUEAX4I7XLDBA4NJX6');
INSERT INTO `gormflake_placement` VALUES ('table:orders',1,'{\"name\":\"orders\",\"key\":{\"name\":\"user_id\"},\"id\":{\"name\":\"id\"},\"floor\":\"15099494399999\",\"strays\":true}');
INSERT INTO `gormflake_placement` VALUES ('table:users',1,'{\"name\":\"users\",\"key\":{\"name\":\"id\"}}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_segments` (
  `biz_tag` varchar(128) NOT NULL,
  `max_id` bigint(20) NOT NULL,
  `step` int(11) NOT NULL,
  `format` int(11) NOT NULL,
  PRIMARY KEY (`biz_tag`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_segments` VALUES ('invoices',1001,1000,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_tickets` (
  `name` varchar(128) NOT NULL,
  `server_id` bigint(20) NOT NULL,
  `id_offset` bigint(20) NOT NULL,
  `step` bigint(20) NOT NULL,
  `taken` bigint(20) NOT NULL,
  `format` int(11) NOT NULL,
  PRIMARY KEY (`name`,`server_id`),
  UNIQUE KEY `name` (`name`,`id_offset`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_tickets` VALUES ('tickets',1,1,1,1000,1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `orders` (
  `id` bigint(20) NOT NULL,
  `user_id` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `orders` VALUES (264357298860265532,264357298684104764);
INSERT INTO `orders` VALUES (264357298860265534,264357298684104766);
INSERT INTO `orders` VALUES (264357298860265536,264357298684104768);
INSERT INTO `orders` VALUES (264357298860265538,264357298684104770);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `users` (
  `id` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `users` VALUES (264357298684104764);
INSERT INTO `users` VALUES (264357298684104766);
INSERT INTO `users` VALUES (264357298684104768);
INSERT INTO `users` VALUES (264357298684104770);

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
CREATE TABLE `gormflake_placement` (
  `name` varchar(191) NOT NULL,
  `format` int(11) NOT NULL,
  `body` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_placement` VALUES ('cluster',2,'{\"id\":\"GOGXVJBMRJV7CVT37ABLATXXIQ\",\"generation\":3,\"state\":\"filling\",\"database\":3,\"layout\":\"time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z\",\"owners\":[3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2,3,2,4,2],\"names\":[\"home\",\"a\",\"b\",\"c\",\"d\"]}');
INSERT INTO `gormflake_placement` VALUES ('lease_store',1,'AMA56FSCV4LKNERCPUX6BOB2J3');
INSERT INTO `gormflake_placement` VALUES ('made',2,'[\"DROP TABLE IF EXISTS `members`\",\"DROP TABLE IF EXISTS `plans`\",\"DROP TABLE IF EXISTS gormflake_marks\"]');
INSERT INTO `gormflake_placement` VALUES ('table:members',1,'{\"name\":\"members\",\"key\":{\"name\":\"id\"}}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `members` (
  `id` bigint(20) NOT NULL,
  `email` varchar(50) DEFAULT NULL,
  `plan_id` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`),
  UNIQUE KEY `idx_members_email` (`email`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `members` VALUES (72057594037927936,'m0',1);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `plans` (
  `id` bigint(20) NOT NULL,
  `name` varchar(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `plans` VALUES (1,'free');

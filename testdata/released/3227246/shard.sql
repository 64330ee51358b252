/*M!999999\- enable the sandbox mode */ 
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `gormflake_placement` (
  `name` varchar(191) NOT NULL,
  `format` int(11) NOT NULL,
  `body` text NOT NULL,
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `gormflake_placement` VALUES ('cluster',1,'{\"id\":\"U5FMNDDSNWJYDFHOWK6SF5PMPD\",\"generation\":1,\"state\":\"active\",\"database\":1,\"layout\":\"time=41,node=10,sequence=12,tick=1ms,epoch=2025-01-01T00:00:00Z\",\"owners\":[0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1,0,1]}');
INSERT INTO `gormflake_placement` VALUES ('lease_store',1,'WHK2Z36KWHUMXK4SZ6LW4FXFZ6');
INSERT INTO `gormflake_placement` VALUES ('table:orders',1,'{\"name\":\"orders\",\"key\":{\"name\":\"user_id\"},\"id\":{\"name\":\"id\"},\"floor\":\"15099494399999\",\"strays\":true}');
INSERT INTO `gormflake_placement` VALUES ('table:users',1,'{\"name\":\"users\",\"key\":{\"name\":\"id\"}}');
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `orders` (
  `id` bigint(20) NOT NULL,
  `user_id` bigint(20) DEFAULT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `orders` VALUES (2,1);
INSERT INTO `orders` VALUES (263544674170556445,263544674166362141);
INSERT INTO `orders` VALUES (263544674170556447,263544674166362143);
INSERT INTO `orders` VALUES (263544674170556449,263544674166362145);
INSERT INTO `orders` VALUES (263544674170556451,263544674166362147);
/*!40101 SET @saved_cs_client     = @@character_set_client */;
/*!40101 SET character_set_client = utf8mb4 */;
CREATE TABLE `users` (
  `id` bigint(20) NOT NULL,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_general_ci;
/*!40101 SET character_set_client = @saved_cs_client */;
INSERT INTO `users` VALUES (1);
INSERT INTO `users` VALUES (263544674166362141);
INSERT INTO `users` VALUES (263544674166362143);
INSERT INTO `users` VALUES (263544674166362145);
INSERT INTO `users` VALUES (263544674166362147);
